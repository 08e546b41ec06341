use proptest::test_runner::{Config, RngSeed};
use sealpack_core::{File, Files, PrivateKey, Signer};

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn files(entries: &[(&str, &str)]) -> Files {
    entries.iter().map(|(path, text)| (path.parse().unwrap(), File::new(text.to_string()))).collect()
}

pub fn key(number: u8) -> PrivateKey {
    PrivateKey::from_seed([number; 32])
}

pub fn signer(number: u8) -> Signer {
    Signer { id: format!("key-{number}").parse().unwrap(), key: key(number).public() }
}
