//! Picks out the words that deserve a closer look, with no branch to mispredict for each of the many that do not.

/// The indexes of the verdicts that are true. There is at most one verdict for each word of a window.
#[inline]
pub fn sift(verdicts: impl ExactSizeIterator<Item = bool>) -> impl Iterator<Item = usize> {
    let (mut kept, mut count) = (vec![0u16; verdicts.len()], 0);
    for (index, is_kept) in verdicts.enumerate() {
        kept[count] = index as u16;
        count += usize::from(is_kept);
    }
    kept.truncate(count);
    kept.into_iter().map(usize::from)
}
