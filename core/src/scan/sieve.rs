//! Picks out the words that deserve a closer look, with no branch to mispredict for each of the many that do not.

use std::iter::Copied;
use std::slice::Iter;

#[derive(Default)]
pub struct Sieve(Vec<usize>);

impl Sieve {
    /// The indexes of the verdicts that are true.
    #[inline]
    pub fn sift(&mut self, verdicts: impl ExactSizeIterator<Item = bool>) -> Copied<Iter<'_, usize>> {
        self.0.resize(self.0.len().max(verdicts.len()), 0);
        let (kept, mut count) = (&mut self.0[..], 0);
        for (index, is_kept) in verdicts.enumerate() {
            kept[count] = index;
            count += usize::from(is_kept);
        }
        self.0[..count].iter().copied()
    }
}
