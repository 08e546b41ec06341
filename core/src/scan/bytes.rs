//! Classes of bytes as tables. A chain of comparisons would mispredict a branch wherever letters and digits mix.

pub struct Class([bool; 256]);

impl Class {
    /// ASCII letters and digits, and these.
    pub const fn alphanumeric_and(others: &[u8]) -> Self {
        let (mut table, mut at) = ([false; 256], 0);
        while at < table.len() {
            table[at] = (at as u8).is_ascii_alphanumeric();
            at += 1;
        }
        at = 0;
        while at < others.len() {
            table[others[at] as usize] = true;
            at += 1;
        }
        Self(table)
    }

    #[inline]
    pub fn has(&self, byte: u8) -> bool {
        self.0[usize::from(byte)]
    }

    /// How many bytes at the start are of this class, up to `most`.
    #[inline]
    pub fn leading(&self, bytes: &[u8], most: usize) -> usize {
        bytes.iter().take(most).take_while(|&&byte| self.has(byte)).count()
    }
}
