//! The client's verified view of a namespace's log.
//!
//! The last accepted head and its entries are kept in `logs/<fingerprint>`, so only new entries are fetched, and a
//! registry cannot take back or rewrite what it has once shown.

use std::fs;
use std::path::PathBuf;

use sealpack_core::log::bundle::{self, Bundle, MAX_ENTRY_BYTES, WIDTH};
use sealpack_core::log::{Head, HeadError, Log, MAX_ENTRIES, MAX_HEAD_BYTES, Release, UnverifiedHead};
use sealpack_core::wire::Category;
use sealpack_core::{Digest, Namespace};

use crate::error::IoContext;
use crate::registry::{Registry, RegistryUrl};
use crate::stored::disk::{self, Keep};
use crate::stored::trust::{Anchor, Level, TrustList, TrustedAnchor};
use crate::{Context, Error, Result};

/// Bundles are fetched this many at a time, so that a false size costs little before it is found out.
const WINDOW: usize = 64;

pub const MAX_BUNDLE_BYTES: u64 = WIDTH * (2 + MAX_ENTRY_BYTES as u64);

pub struct View {
    pub trusted: TrustedAnchor,
    pub log: Log,
    pub head: Head,
    location: Location,
    /// The head's note, and the entries as one long bundle.
    note: Vec<u8>,
    entries: Vec<u8>,
}

/// Where a namespace's static files are read.
#[derive(Clone)]
enum Location {
    Web(RegistryUrl),
    Folder(PathBuf),
}

impl View {
    /// Brings the cached log up to date. Offline, it is taken as it is, however old.
    pub fn open(context: &Context, trusted: &TrustedAnchor) -> Result<Self> {
        let namespace = &trusted.anchor.namespace;
        Self::refresh(context, trusted).map_err(|error| error.during(format!("cannot check the log of `{namespace}`")))
    }

    /// For publishers, who need no anchor: takes the fingerprint that the user's trust list has or that the registry
    /// first gave, so that a registry cannot later pass another log off as theirs.
    pub fn open_unanchored(registry: &Registry, namespace: &Namespace) -> Result<Self> {
        let (context, path) = (registry.context, met_path(registry, namespace));
        let Some(anchor) = known_anchor(registry, namespace)? else { return Self::meet(registry, namespace) };
        Self::open(context, &TrustedAnchor::new(anchor)).map_err(|error| match error.hint {
            None if error.is_refusal() => {
                error.hint(format!("if the namespace was really made anew, delete `{}`", path.display()))
            }
            _ => error,
        })
    }

    /// Takes the fingerprint that the registry gives now, and remembers it.
    pub fn meet(registry: &Registry, namespace: &Namespace) -> Result<Self> {
        let note =
            Location::Web(registry.url.clone()).read(registry.context, namespace, "checkpoint", MAX_HEAD_BYTES)?;
        let fingerprint = UnverifiedHead::parse(&note).map_err(Error::untrusted)?.fingerprint;
        let anchor = Anchor { registry: registry.url.clone(), namespace: namespace.clone(), fingerprint };
        let view = Self::open(registry.context, &TrustedAnchor::new(anchor))?;
        disk::replace(&met_path(registry, namespace), view.trusted.anchor.to_string(), Keep::Derived).map(|()| view)
    }

    /// The bytes that the registry gives for a release, which are no more than the log says.
    pub fn unverified_archive(&self, context: &Context, release: &Release) -> Result<Vec<u8>> {
        sealpack_core::Limits::default().check_packed(release.size).map_err(Error::untrusted)?;
        let bytes = self.read(context, &format!("archives/{}", release.digest.hex()), release.size)?;
        if bytes.len() as u64 != release.size {
            return Err(Error::untrusted(format!(
                "its archive has {} bytes, but the log says {}",
                bytes.len(),
                release.size
            )));
        }
        Ok(bytes)
    }

    /// Any static file of the namespace.
    pub fn read(&self, context: &Context, path: &str, limit: u64) -> Result<Vec<u8>> {
        self.location.read(context, self.log.namespace(), path, limit)
    }

    /// Every entry, in order.
    pub fn entries(&self) -> Vec<&[u8]> {
        bundle::decode(&self.entries).unwrap_or_default()
    }

    /// The signed head, as it was served.
    pub fn note(&self) -> &[u8] {
        &self.note
    }

    fn refresh(context: &Context, trusted: &TrustedAnchor) -> Result<Self> {
        let (location, path) = (Location::of(trusted)?, cache_path(context, trusted.anchor.fingerprint));
        // Without the lock, a slower process could put back an older head.
        let only_reads = context.offline && matches!(location, Location::Web(_));
        let _lock = (!only_reads).then(|| disk::lock(context, &path.with_extension("lock"))).transpose()?;
        let known = disk::read(&path)?.and_then(|bytes| Self::from_cache(&bytes, trusted, &location));
        if only_reads {
            return known.ok_or_else(|| Error::unavailable("it is not cached").hint("run it once without `--offline`"));
        }
        let known_note = known.as_ref().map(|known| known.note.clone());
        let view = Self::advance(context, trusted, location, known)?;
        if known_note.as_ref() != Some(&view.note) {
            disk::replace(&path, [&bundle::encode([&view.note])[..], &view.entries].concat(), Keep::Derived)?;
        }
        Ok(view)
    }

    fn from_cache(bytes: &[u8], trusted: &TrustedAnchor, location: &Location) -> Option<Self> {
        let records = bundle::decode(bytes).ok()?;
        let (note, entries) = records.split_first()?;
        let mut log = None;
        entries.iter().try_for_each(|entry| replay(&mut log, entry, &trusted.anchor)).ok()?;
        let log = log?;
        let head = UnverifiedHead::parse(note).and_then(|head| head.verify(&log)).ok()?;
        let (trusted, location, entries) = (trusted.clone(), location.clone(), bytes[2 + note.len()..].to_vec());
        (head.checkpoint() == log.checkpoint()).then(|| Self {
            trusted,
            log,
            head,
            location,
            note: note.to_vec(),
            entries,
        })
    }

    fn advance(context: &Context, trusted: &TrustedAnchor, location: Location, known: Option<Self>) -> Result<Self> {
        let anchor = &trusted.anchor;
        let known_size = known.as_ref().map_or(0, |known| known.log.size());
        // A replica that is behind the size we know reads its database again.
        let path =
            if trusted.mirror.is_none() { format!("checkpoint?size={known_size}") } else { "checkpoint".to_owned() };
        let note = location.read(context, &anchor.namespace, &path, MAX_HEAD_BYTES)?;
        let claimed = UnverifiedHead::parse(&note).map_err(Error::untrusted)?;
        let size = claimed.checkpoint.size;
        if claimed.fingerprint != anchor.fingerprint {
            return Err(Error::untrusted(HeadError::OtherLog {
                expected: anchor.fingerprint,
                found: claimed.fingerprint,
            }));
        } else if size > MAX_ENTRIES {
            return Err(Error::untrusted(format!("its head claims more than the limit of {MAX_ENTRIES} entries")));
        }

        let (mut log, mut entries, known_head) = match known {
            Some(known) => (Some(known.log), known.entries, Some((known.head, known.note))),
            None => (None, Vec::new(), None),
        };
        for window in Bundle::covering(known_size..size).collect::<Vec<_>>().chunks(WINDOW) {
            let fetch = |bundle: &Bundle| {
                location.read(context, &anchor.namespace, &format!("tile/entries/{bundle}"), MAX_BUNDLE_BYTES)
            };
            for (bundle, bytes) in window.iter().zip(context.each("Reading the log", window, fetch)) {
                let bytes = bytes?;
                let new = new_entries(bundle, &bytes, known_size)?;
                new.iter().try_for_each(|entry| replay(&mut log, entry, anchor))?;
                entries.extend(bundle::encode(new));
            }
        }
        let log = log.ok_or_else(|| Error::untrusted("it has no entries"))?;
        let head = claimed.verify(&log).map_err(dishonest)?;
        if size < known_size && trusted.mirror.is_none() {
            return Err(dishonest(HeadError::Shorter { known: known_size, found: size }));
        }
        let max_age = trusted.max_age.unwrap_or(TrustedAnchor::DEFAULT_MAX_AGE);
        head.check_fresh(context.unix_seconds(), max_age.seconds).map_err(|cause| {
            Error::untrusted(cause).hint("for a mirror that is refreshed less often, add the anchor with `--max-age`")
        })?;
        // A mirror may lag; the longer log stands.
        let (head, note) = known_head.filter(|_| size < known_size).unwrap_or((head, note));
        Ok(Self { trusted: trusted.clone(), log, head, location, note, entries })
    }
}

impl Location {
    fn of(trusted: &TrustedAnchor) -> Result<Self> {
        let Some(mirror) = &trusted.mirror else { return Ok(Self::Web(trusted.anchor.registry.clone())) };
        match url::Url::parse(mirror).ok().filter(|url| url.scheme() == "file").and_then(|url| url.to_file_path().ok())
        {
            Some(folder) => Ok(Self::Folder(folder)),
            None if mirror.contains("://") => mirror.parse().map(Self::Web),
            None => Ok(Self::Folder(trusted.base.join(mirror))),
        }
    }

    fn read(&self, context: &Context, namespace: &Namespace, file: &str, limit: u64) -> Result<Vec<u8>> {
        let path = format!("v1/ns/{namespace}/{file}");
        match self {
            Self::Web(url) => context.http()?.download(url.join(&path), limit).map_err(|error| match error.category {
                Category::NotFound if file.starts_with("checkpoint") => {
                    Error::not_found(format!("{url} has no namespace `{namespace}` that you may read"))
                        .hint(format!("if it is private, sign in with `sealpack login {url}`"))
                }
                Category::NotFound => Error::unavailable(format!("{url} lacks `{path}`")),
                _ => error,
            }),
            Self::Folder(folder) => {
                let path = folder.join(path);
                let file = fs::File::open(&path).at("read", &path).map_err(Error::unavailable)?;
                disk::read_up_to(file, limit, &path).map_err(Error::untrusted)
            }
        }
    }
}

/// The entries of a bundle from position `known` on.
fn new_entries<'a>(bundle: &Bundle, bytes: &'a [u8], known: u64) -> Result<Vec<&'a [u8]>> {
    let (mut entries, positions) = (bundle::decode(bytes).map_err(Error::untrusted)?, bundle.entries());
    if entries.len() as u64 != positions.end - positions.start {
        return Err(Error::untrusted(format!("the entry bundle `{bundle}` holds {} entries", entries.len())));
    }
    Ok(entries.split_off(known.saturating_sub(positions.start) as usize))
}

fn replay(log: &mut Option<Log>, entry: &[u8], anchor: &Anchor) -> Result<()> {
    let invalid = |index: u64, cause| Error::untrusted(format!("entry {index} is invalid")).cause(cause);
    let Some(log) = log else {
        let first = Log::start(entry).map_err(|cause| invalid(0, cause))?;
        if (first.fingerprint(), first.namespace()) != (anchor.fingerprint, &anchor.namespace) {
            return Err(Error::untrusted("its first entry is not the one that the anchor pins"));
        }
        *log = Some(first);
        return Ok(());
    };
    log.append(entry).map_err(|cause| invalid(log.size(), cause))
}

/// A head that no honest registry gives.
pub fn dishonest(cause: HeadError) -> Error {
    Error::untrusted(cause).hint("tell the registry's operator and the namespace's owners")
}

fn cache_path(context: &Context, fingerprint: Digest) -> PathBuf {
    context.cache.join("logs").join(fingerprint.hex())
}

/// The anchor that the user trusts for this namespace at this registry, or else the one that they first met there.
pub fn known_anchor(registry: &Registry, namespace: &Namespace) -> Result<Option<Anchor>> {
    let context = registry.context;
    let mut trust =
        TrustList::load(&[(Level::Machine, context.machine.clone()), (Level::User, context.config.clone())])?;
    let listed = trust.anchors.remove(namespace).map(|trusted| trusted.anchor);
    let met = disk::read_text(&met_path(registry, namespace))?.and_then(|text| text.parse().ok());
    Ok(listed.filter(|anchor| anchor.registry == registry.url).or(met))
}

fn met_path(registry: &Registry, namespace: &Namespace) -> PathBuf {
    let name = format!("{namespace}-{}", Digest::of(registry.url.to_string().as_bytes()).short());
    registry.context.config.join("namespaces").join(name)
}
