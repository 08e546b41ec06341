//! Stands in for the sandbox on systems that have none, and refuses to start anything.

use std::collections::BTreeMap;
use std::process::Child;
use std::sync::Arc;

use super::Lease;
use crate::{Error, Result};

pub enum Sandbox {}

impl Sandbox {
    pub fn start(_: &Arc<Lease>, _: Vec<String>, _: BTreeMap<String, String>, _: bool) -> Result<Self> {
        Err(absent())
    }

    pub fn child(&mut self) -> &mut Child {
        match *self {}
    }

    pub fn wait(&mut self) -> Result<u8> {
        match *self {}
    }
}

pub fn confine() -> Result<u8> {
    Err(absent())
}

fn absent() -> Error {
    Error::unavailable("this machine cannot enforce the boundary").cause("the sandbox needs Linux")
}
