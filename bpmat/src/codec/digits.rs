//! Finding the ends of decimal numbers.

/// A bit for each byte, set unless it is a digit.
#[inline(always)]
pub fn non_digits(text: &[u8; 32]) -> u32 {
    cfg_select! {
        target_arch = "x86_64" => {
            // SAFETY: every x86-64 has SSE2.
            unsafe { sse2(text) }
        }
        _ => portable(text),
    }
}

#[cfg(target_arch = "x86_64")]
#[inline]
#[target_feature(enable = "sse2")]
fn sse2(text: &[u8; 32]) -> u32 {
    use std::arch::x86_64::*;
    let [low, high] = bytemuck::cast::<_, [__m128i; 2]>(*text).map(|bytes| {
        // The digits become the ten least of the signed bytes.
        let moved = _mm_add_epi8(bytes, _mm_set1_epi8((128 - b'0') as i8));
        _mm_movemask_epi8(_mm_cmpgt_epi8(moved, _mm_set1_epi8(i8::MIN + 9))) as u32
    });
    low | high << 16
}

#[cfg(any(test, not(target_arch = "x86_64")))]
fn portable(text: &[u8; 32]) -> u32 {
    text.iter().rfold(0, |mask, byte| mask << 1 | u32::from(!byte.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_is_told_as_the_portable_way_tells_it() {
        for start in 0..=u8::MAX {
            let text = std::array::from_fn(|i| start.wrapping_add(i as u8));
            assert_eq!(non_digits(&text), portable(&text));
        }
    }
}
