//! Picks out the words that deserve a closer look, with no branch to mispredict for each of the many that do not.

/// The indexes, of words in a window, that come with a true verdict.
#[inline]
pub fn sift(verdicts: impl ExactSizeIterator<Item = (usize, bool)>) -> impl ExactSizeIterator<Item = usize> {
    let (mut kept, mut count) = (vec![0u16; verdicts.len()], 0);
    for (index, is_kept) in verdicts {
        kept[count] = index as u16;
        count += usize::from(is_kept);
    }
    kept.truncate(count);
    kept.into_iter().map(usize::from)
}
