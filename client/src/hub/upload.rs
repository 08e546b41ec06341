//! Reads an upload into memory: an archive as the whole body, or a form that holds one archive or a folder's files.

use std::path::Path;

use axum::extract::Request;
use axum::http::header;
use bytes::Bytes;
use multer::{Constraints, Multipart, SizeLimit};
use sealpack_core::{File, Files, Limits};

use crate::gate::Gate;
use crate::source::folder::Take;
use crate::source::tree::Tree;
use crate::source::{Offer, upload};
use crate::{Error, Result};

/// Each file with the path that the sender gave it.
pub struct Upload(Vec<(String, Bytes)>);

impl Upload {
    pub async fn receive(request: Request) -> Result<Self> {
        let limits = Limits::default();
        let content_type = request.headers().get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let Some(boundary) = content_type.and_then(|value| multer::parse_boundary(value).ok()) else {
            let body = axum::body::to_bytes(request.into_body(), limits.packed_bytes as usize).await;
            return Ok(Self(vec![("upload.zip".to_owned(), body.map_err(unreadable)?)]));
        };
        let constraints = Constraints::new().size_limit(SizeLimit::new().whole_stream(limits.total_bytes));
        let mut form = Multipart::with_constraints(request.into_body().into_data_stream(), boundary, constraints);
        let (mut parts, mut count) = (Vec::new(), limits.tally());
        while let Some(field) = form.next_field().await.map_err(unreadable)? {
            let path = field.file_name().ok_or_else(|| Error::invalid("each part of an upload must be a file"))?;
            count.add(path, 0).map_err(Error::invalid)?;
            parts.push((path.to_owned(), field.bytes().await.map_err(unreadable)?));
        }
        Ok(Self(parts))
    }

    pub fn offers(&self, gate: &Gate) -> Result<Vec<Offer>> {
        let (name, tree) = match &self.0[..] {
            [(name, bytes)] if bytes.starts_with(b"PK") || bytes.starts_with(b"\x1f\x8b") => (
                name.as_str(),
                Tree::unpack(name, bytes).map_err(|error| error.during(format!("cannot read `{name}`")))?,
            ),
            _ => ("upload", Tree::of("upload", &self.loose_files()?)),
        };
        let found = tree.find(Path::new(name), "", Take::Authored);
        if found.is_empty() {
            return Err(Error::invalid("there is no unit in the upload")
                .hint("send a folder or a zip that holds a `SKILL.md` or a `server.json`"));
        }
        upload::chosen(gate, &found, &[], |found| upload::offer(gate, found))
    }

    /// Browsers send no modes, so a script is executable if it starts with `#!`.
    fn loose_files(&self) -> Result<Files> {
        let (mut files, mut tally) = (Files::default(), Limits::default().tally());
        for (path, bytes) in &self.0 {
            tally.add(path, bytes.len() as u64).map_err(Error::invalid)?;
            let file = File::new(bytes.clone()).with_executable(bytes.starts_with(b"#!"));
            if files.insert(path.parse().map_err(Error::invalid)?, file).is_some() {
                return Err(Error::invalid(format!("`{path}` is in the upload twice")));
            }
        }
        Ok(files)
    }
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::invalid("cannot read the upload").cause(cause).hint("a zip may be 50 MiB, and a folder 100 MiB")
}
