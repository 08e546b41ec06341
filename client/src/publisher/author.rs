//! What an author does with no registry: validate, pack, sign and verify.

use std::path::{Path, PathBuf};

use sealpack_core::files::SIGNATURE;
use sealpack_core::log::{KeyRole, KeyState, Status};
use sealpack_core::unit::DESCRIPTOR;
use sealpack_core::verify::{self, UnverifiedSignature, VerifyError};
use sealpack_core::{
    Digest, Files, FullName, Kind, Limits, Namespace, PublicKey, Signer, SignerId, Unit, UnitName, archive,
};
use semver::Version;
use serde::Serialize;

use crate::gate::Gate;
use crate::publisher::keyring::Key;
use crate::source::folder::{self, Found, Take};
use crate::stored::disk::{self, Keep};
use crate::stored::trust::TrustedSigner;
use crate::{Context, Error, Result, render};

/// The version of a first release that states none.
pub static FIRST_VERSION: Version = Version::new(0, 1, 0);

#[derive(Debug, Serialize)]
pub struct Valid {
    pub path: PathBuf,
    pub name: UnitName,
    pub kind: Kind,
    pub version: Option<Version>,
    pub description: String,
    pub files: usize,
    pub warnings: Vec<String>,
    pub left_out: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Packed {
    pub path: PathBuf,
    pub name: FullName,
    pub version: Version,
    pub digest: Digest,
    pub left_out: Vec<String>,
}

/// Who signed an archive or folder.
#[derive(Debug, Serialize)]
pub struct Signed {
    pub path: PathBuf,
    pub digest: Digest,
    pub signer: SignerId,
    pub key: PublicKey,
}

pub fn validate(context: &Context, paths: &[PathBuf]) -> Result<Vec<Valid>> {
    let validate = |found: &Found| {
        let contents = found.read()?;
        let (left_out, draft) = (contents.left_out.clone(), found.validate(contents)?);
        let (name, about) = (draft.name().clone(), draft.about().clone());
        draft.pack(&Namespace::local(), &FIRST_VERSION).map_err(|cause| found.failed(Error::invalid(cause)))?;
        let (path, kind, files) = (found.path.clone(), draft.kind(), draft.files().len());
        Ok(Valid {
            path,
            name,
            kind,
            files,
            left_out,
            version: about.version,
            description: about.description,
            warnings: about.warnings,
        })
    };
    Error::gather(context.each("Reading", &folder::find_all(paths, Take::Authored)?, validate))
}

/// Writes an unsigned archive, by default `<name>-<version>.zip`, or `.adosplug` for an ADOS plugin.
pub fn pack(path: &Path, namespace: &Namespace, version: Option<&Version>, output: Option<&Path>) -> Result<Packed> {
    let found = folder::find_one(path)?;
    let contents = found.read()?;
    let (left_out, draft) = (contents.left_out.clone(), found.validate(contents)?);
    let version = version.or(draft.version()).unwrap_or(&FIRST_VERSION);
    let ending = if draft.kind() == Kind::Ados { "adosplug" } else { "zip" };
    let output = output.map_or_else(|| format!("{}-{version}.{ending}", draft.name()).into(), Path::to_owned);
    if disk::resolve(&output).starts_with(disk::resolve(&found.path)) {
        return Err(Error::invalid(format!("`{}` would be inside what it packs", output.display()))
            .hint("choose another place with `-o FILE`"));
    } else if disk::read(&output)?.is_some_and(|old| !old.is_empty() && !is_unit(&old)) {
        return Err(Error::conflict(format!("`{}` exists and is not an archive of a unit", output.display()))
            .hint("choose another name"));
    }
    let unit = draft.pack(namespace, version).map_err(Error::invalid)?;
    disk::replace(&output, archive::write(unit.files()).map_err(Error::invalid)?, Keep::Durable)?;
    Ok(Packed { path: output, name: unit.name().clone(), version: version.clone(), digest: unit.digest(), left_out })
}

pub fn sign_archive(path: &Path, key: &Key) -> Result<Signed> {
    let mut unit = Unit::read(folder::read_archive(path)?)
        .map_err(|cause| Error::invalid(format!("cannot sign `{}`", path.display())).cause(cause))?;
    unit.sign(&key.id, &key.private);
    disk::replace(&disk::resolve(path), archive::write(unit.files()).map_err(Error::invalid)?, Keep::Durable)?;
    Ok(Signed::by(path, unit.digest(), key.signer()))
}

/// Writes `sealpack.json` and `SIGNATURE` into the unit's own folder.
pub fn sign_folder(path: &Path, namespace: &Namespace, version: Option<&Version>, key: &Key) -> Result<Signed> {
    let found = folder::find_one(path)?;
    let contents = found.read()?;
    if let Some(path) = contents.left_out.iter().find(|path| Take::Loadable.left_out_part(path).is_none()) {
        return Err(Error::invalid(format!("`{path}` is never packed, so a signature of its folder would not verify"))
            .hint("move it away, or `pack` the folder and sign the archive"));
    }
    let draft = found.validate(contents)?;
    let mut unit =
        draft.pack(namespace, version.or(draft.version()).unwrap_or(&FIRST_VERSION)).map_err(Error::invalid)?;
    unit.sign(&key.id, &key.private);
    for (name, file) in unit.files().iter().filter(|(name, _)| [DESCRIPTOR, SIGNATURE].contains(&name.as_str())) {
        disk::replace(&found.path.join(name.as_str()), file.bytes(), Keep::Durable)?;
    }
    Ok(Signed::by(&found.path, unit.digest(), key.signer()))
}

/// Judges only the signature, against the given key whatever id the file names.
pub fn verify_with(path: &Path, key: PublicKey) -> Result<Signed> {
    let files = read_exactly(path)?;
    let id = UnverifiedSignature::read(&files).map_err(|cause| unverified(path, cause))?.signer;
    verify_among(path, &files, &[Signer { id, key }])
}

/// Judges only the signature, against the trust list, the log of the unit's namespace, and `own` keys.
pub fn verify(gate: &Gate, path: &Path, own: &[Key]) -> Result<Signed> {
    let files = read_exactly(path)?;
    let mut signers: Vec<_> =
        gate.trust.signers.iter().map(TrustedSigner::signer).chain(own.iter().map(Key::signer)).collect();
    let unit = Unit::read(files.clone()).ok();
    for namespace in unit.iter().flat_map(|unit| gate.namespaces_of(unit)) {
        let log = &gate.view(namespace)?.log;
        let release = log.release_by_digest(files.digest());
        if release.is_some_and(|release| log.status(release) == Status::Revoked) {
            return Err(Error::untrusted(format!("`{}` is a revoked release", path.display())));
        }
        signers.extend(log.keys().active(KeyRole::Publisher).chain(release.map(|release| &release.signer)).cloned());
        signers.retain(|signer| {
            log.keys().get(KeyRole::Publisher, &signer.key).is_none_or(|listed| listed.state != KeyState::Revoked)
        });
    }
    verify_among(path, &files, &signers)
}

fn is_unit(bytes: &[u8]) -> bool {
    archive::read(bytes, &Limits::default()).is_ok_and(|files| Unit::read(files).is_ok())
}

fn verify_among(path: &Path, files: &Files, signers: &[Signer]) -> Result<Signed> {
    let signer = verify::signer_of(files, signers).map_err(|cause| unverified(path, cause))?;
    Ok(Signed::by(path, files.digest(), signer.clone()))
}

/// An archive that is signed at its root is taken whole. Otherwise only a wrapper folder and litter are passed over.
fn read_exactly(path: &Path) -> Result<Files> {
    let whole = if path.is_dir() { None } else { Some(folder::read_archive(path)?) };
    match (whole, folder::find(path, Take::Loadable)) {
        (Some(files), _) if files.get(SIGNATURE).is_some() => Ok(files),
        (_, Ok(found)) if found.len() == 1 => {
            let files = render::without_inert(&found[0].read()?.files);
            Ok(files.iter().map(|(path, file)| (path.clone(), file.clone().hashed())).collect())
        }
        (Some(files), _) => Ok(files),
        (None, found) => found.and(Err(Error::invalid(format!("`{}` holds several units", path.display())))),
    }
}

fn unverified(path: &Path, cause: VerifyError) -> Error {
    let error = Error::untrusted(format!("`{}` does not verify", path.display())).cause(&cause);
    match cause {
        VerifyError::UnknownSigner(_) => error.hint("give the signer's public key with `--key ID.pem`"),
        _ => error,
    }
}

impl Signed {
    fn by(path: &Path, digest: Digest, Signer { id, key }: Signer) -> Self {
        Self { path: path.to_owned(), digest, signer: id, key }
    }
}
