use sealpack_core::key::KeyError;
use sealpack_core::verify::{self, VerifyError};
use sealpack_core::{Digest, File, Limits, PrivateKey, PublicKey, Signer, archive};

use crate::support::{files, key, signer};

#[test]
fn archives_signed_by_ados_verify_with_the_expected_digests() {
    let key = PublicKey::from_pem(include_str!("../data/vector-2027-A.pem")).unwrap();
    let signer = Signer { id: "vector-2027-A".parse().unwrap(), key };
    for (bytes, digest) in [
        (
            &include_bytes!("../data/01-minimal.adosplug")[..],
            "df31ecd5ed7dbe276d624c7acf1d2a6309f32a82ec12c87a699b0c1a332ace46",
        ),
        (
            include_bytes!("../data/02-sorting.adosplug"),
            "59e0b001c3e52bcf5bd7c0e8ec63b436bb2dced087e49fa93f847b409e769685",
        ),
        (
            include_bytes!("../data/03-dirs.adosplug"),
            "98d70a1b79eaa2444a1e960d641185d66bc1024f54ed20d939813e2203d4bb9e",
        ),
    ] {
        let files = archive::read(bytes, &Limits::default()).unwrap();
        assert_eq!(files.digest(), Digest::from_hex(digest).unwrap());
        assert_eq!(verify::signer_of(&files, [&signer]), Ok(&signer));
    }
}

#[test]
fn each_way_that_a_signature_fails_has_its_own_reason() {
    let (mut set, trusted) = (files(&[("a", "one")]), [signer(1)]);
    assert_eq!(verify::signer_of(&set, &trusted), Err(VerifyError::Unsigned));
    verify::sign(&mut set, &signer(2).id, &key(2));
    assert_eq!(verify::signer_of(&set, &trusted), Err(VerifyError::UnknownSigner(signer(2).id)));
    verify::sign(&mut set, &signer(1).id, &key(2));
    assert!(matches!(verify::signer_of(&set, &trusted), Err(VerifyError::Mismatch { .. })));

    verify::sign(&mut set, &signer(1).id, &key(1));
    let text = String::from_utf8(set.get("SIGNATURE").unwrap().bytes().to_vec()).unwrap();
    for (text, expected) in [
        (format!("\r\n {}\r\n", text.replace('\n', " \r\n")), Ok(&trusted[0])),
        (format!("{text}a third line\n"), Err(VerifyError::Malformed)),
        (format!("{text}{}", "\n".repeat(600)), Err(VerifyError::Malformed)),
        (text.replace("==", ""), Err(VerifyError::Malformed)),
        (String::new(), Err(VerifyError::Malformed)),
    ] {
        set.insert("SIGNATURE".parse().unwrap(), File::new(text));
        assert_eq!(verify::signer_of(&set, &trusted), expected);
    }
}

#[test]
fn keys_survive_editors_and_are_not_mistaken_for_each_other() {
    let (private, public) = (key(1).to_pem(), key(1).public().to_pem());
    let mangled = |pem: &str| format!("\u{feff}\r\n  {}", pem.replace('\n', "\r\n  "));
    assert_eq!(PrivateKey::from_pem(&mangled(&private)).unwrap().public(), key(1).public());
    assert_eq!(PublicKey::from_pem(&mangled(&public)), Ok(key(1).public()));
    assert_eq!(PrivateKey::from_pem(&public).unwrap_err(), KeyError::PublicGiven);
    assert_eq!(PublicKey::from_pem(&private), Err(KeyError::PrivateGiven));
    assert!(!format!("{:?}", key(1)).contains(private.lines().nth(1).unwrap()));
}

#[test]
fn a_weak_key_is_unusable() {
    let identity: PublicKey = format!("ed25519:AQ{}=", "A".repeat(41)).parse().unwrap();
    assert!(!identity.is_usable());
    assert_eq!(PublicKey::from_pem(&identity.to_pem()), Err(KeyError::NotPublic));
}
