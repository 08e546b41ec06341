//! The Merkle tree of RFC 6962, section 2.1.

use crate::Digest;

/// Keeps every complete subtree's hash, so that the root at any earlier size costs a logarithmic number of hashes.
#[derive(Clone, Debug, Default)]
pub struct Tree {
    /// `levels[k][i]` covers the leaves from `i << k` up to `(i + 1) << k`.
    levels: Vec<Vec<Digest>>,
}

pub fn leaf_hash(entry: &[u8]) -> Digest {
    Digest::of_parts([&[0], entry])
}

fn node_hash(left: Digest, right: Digest) -> Digest {
    Digest::of_parts([&[1][..], left.as_bytes(), right.as_bytes()])
}

impl Tree {
    pub fn push(&mut self, entry: &[u8]) {
        let mut hash = leaf_hash(entry);
        for level in &mut self.levels {
            level.push(hash);
            match level[..] {
                [.., left, right] if level.len() % 2 == 0 => hash = node_hash(left, right),
                _ => return,
            }
        }
        self.levels.push(vec![hash]);
    }

    pub fn size(&self) -> u64 {
        self.levels.first().map_or(0, Vec::len) as u64
    }

    /// The root when the tree had `size` leaves, or `None` if it has not grown that far.
    pub fn root_at(&self, size: u64) -> Option<Digest> {
        if size > self.size() {
            return None;
        }
        // Each set bit of the size is one complete subtree; they join from the smallest, which lies furthest right.
        let subtrees = self.levels.iter().enumerate().filter(|(k, _)| size >> k & 1 == 1);
        let root =
            subtrees.map(|(k, level)| level[(size >> k) as usize - 1]).reduce(|right, left| node_hash(left, right));
        Some(root.unwrap_or_else(|| Digest::of(b"")))
    }
}
