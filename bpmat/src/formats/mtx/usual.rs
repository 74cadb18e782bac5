//! The quick way through lines as nearly all are: three numbers of up to eight digits each.

use multiversion::multiversion;

use crate::codec::digits::non_digits;
use crate::matrix::foreign::Entries;

/// Adds the entries of such lines, while they lie within the shape, and returns the text left.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2"))]
pub(super) fn usual_lines<'a>(
    mut text: &'a [u8],
    shape: [u32; 2],
    is_flipped: bool,
    entries: &mut Entries,
) -> &'a [u8] {
    while let Some(window) = text.first_chunk()
        && let Some(([row, col, count], len)) = three_counts(window)
        && let [row, col] = [row.wrapping_sub(1), col.wrapping_sub(1)]
        && (row < shape[0]) & (col < shape[1])
    {
        entries.push_count(if is_flipped { [col, row] } else { [row, col] }, count);
        text = &text[len..];
    }
    text
}

/// The numbers and the length of a line. All their ends are found at once, so that neither the
/// numbers nor the next line wait for each other.
#[inline(always)]
fn three_counts(text: &[u8; 48]) -> Option<([u32; 3], usize)> {
    let first = non_digits(text.first_chunk()?);
    let second = first & first.wrapping_sub(1);
    let third = second & second.wrapping_sub(1);
    let [a, b, c] = [first.trailing_zeros(), second.trailing_zeros(), third.trailing_zeros()];
    let [a, b, c] = [a as usize, b as usize, c as usize];
    let is_gap = |byte: u8| (byte == b' ') | (byte == b'\t');
    let len = match text[c] {
        b'\n' => c + 1,
        b'\r' if text[c + 1] == b'\n' => c + 2,
        _ => return None,
    };
    let numbers = [number(text, 0, a)?, number(text, a + 1, b)?, number(text, b + 1, c)?];
    (is_gap(text[a]) & is_gap(text[b])).then_some((numbers, len))
}

/// The value of one to eight digits, which are joined in pairs, fours and eights.
#[inline(always)]
fn number(text: &[u8; 48], start: usize, end: usize) -> Option<u32> {
    let unused = Some(8usize.wrapping_sub(end.wrapping_sub(start))).filter(|&unused| unused < 8)?;
    let ones =
        (u64::from_le_bytes(*text[start..].first_chunk()?) << (8 * unused)) & 0x0f0f_0f0f_0f0f_0f0f;
    let hundreds = (ones.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let myriads = (hundreds.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    Some((myriads.wrapping_mul(10_000 << 32 | 1) >> 32) as u32)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(4096))]

        #[test]
        fn the_quick_way_agrees_with_the_standard_library(
            line in "[0-9]{0,9}[ \t:/][0-9]{0,9}[ \t][0-9]{0,9}(\n|\r\n|\r|\\.5\n|é\n)",
        ) {
            let words: Vec<_> = line.trim_end_matches(['\r', '\n']).split([' ', '\t']).collect();
            let short = words.iter().map(|word| word.parse().ok().filter(|_| word.len() <= 8));
            let numbers = short.collect::<Option<Vec<u32>>>().and_then(|all| all.try_into().ok());
            let expected = numbers.filter(|_| line.ends_with('\n')).map(|all| (all, line.len()));
            let padded = format!("{line}{:48}", "");
            prop_assert_eq!(padded.as_bytes().first_chunk().and_then(three_counts), expected);
        }
    }
}
