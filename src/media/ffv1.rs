//! Whether an FFV1 stream has slice checksums, as its configuration record says (RFC 9043).
//!
//! FFmpeg reports a slice that fails its checksum only in its log, which any library in the process
//! can take over. So the decoder checks them itself, and needs the record's `ec` field for that. The
//! record is range coded, and every field before that one has to be read to reach it.

/// The version that brought slice checksums. The next is a draft, and computes them otherwise.
const VERSION: u64 = 3;
const RECORD_CHECKSUM_BYTES: usize = 4;
const MAX_TABLE_SETS: u64 = 8;
const TABLES_IN_A_SET: usize = 5;
const TABLE_ENTRIES: u64 = 128;
const MAX_CONTEXTS: u64 = 32768;

/// The adaptive states with which one kind of number is coded.
type States = [u8; 32];
const FRESH_STATES: States = [128; 32];

/// The state that follows each state after a one: `default_state_transition` in the RFC.
#[rustfmt::skip]
const AFTER_ONE: [u8; 256] = [
      0,   0,   0,   0,   0,   0,   0,   0,  20,  21,  22,  23,  24,  25,  26,  27,
     28,  29,  30,  31,  32,  33,  34,  35,  36,  37,  37,  38,  39,  40,  41,  42,
     43,  44,  45,  46,  47,  48,  49,  50,  51,  52,  53,  54,  55,  56,  56,  57,
     58,  59,  60,  61,  62,  63,  64,  65,  66,  67,  68,  69,  70,  71,  72,  73,
     74,  75,  75,  76,  77,  78,  79,  80,  81,  82,  83,  84,  85,  86,  87,  88,
     89,  90,  91,  92,  93,  94,  94,  95,  96,  97,  98,  99, 100, 101, 102, 103,
    104, 105, 106, 107, 108, 109, 110, 111, 112, 113, 114, 114, 115, 116, 117, 118,
    119, 120, 121, 122, 123, 124, 125, 126, 127, 128, 129, 130, 131, 132, 133, 133,
    134, 135, 136, 137, 138, 139, 140, 141, 142, 143, 144, 145, 146, 147, 148, 149,
    150, 151, 152, 152, 153, 154, 155, 156, 157, 158, 159, 160, 161, 162, 163, 164,
    165, 166, 167, 168, 169, 170, 171, 171, 172, 173, 174, 175, 176, 177, 178, 179,
    180, 181, 182, 183, 184, 185, 186, 187, 188, 189, 190, 190, 191, 192, 194, 194,
    195, 196, 197, 198, 199, 200, 201, 202, 202, 204, 205, 206, 207, 208, 209, 209,
    210, 211, 212, 213, 215, 215, 216, 217, 218, 219, 220, 220, 222, 223, 224, 225,
    226, 227, 227, 229, 229, 230, 231, 232, 234, 234, 235, 236, 237, 238, 239, 240,
    241, 242, 243, 244, 245, 246, 247, 248, 248,   0,   0,   0,   0,   0,   0,   0,
];

/// Whether each slice ends in a CRC. It is false for a record that cannot be read.
pub(super) fn has_slice_checksums(record: &[u8]) -> bool {
    read_ec(record) == Some(1)
}

fn read_ec(record: &[u8]) -> Option<u64> {
    let mut coder = RangeDecoder::new(&record[..record.len().checked_sub(RECORD_CHECKSUM_BYTES)?])?;
    let mut states = FRESH_STATES;
    let states = &mut states;
    if coder.unsigned(states)? != VERSION {
        return None;
    }
    let _micro_version = coder.unsigned(states)?;
    let coder_type = coder.unsigned(states)?;
    if coder_type > 1 {
        for _ in 1..AFTER_ONE.len() {
            coder.skip_signed(states)?;
        }
    }
    let _colorspace_type = coder.unsigned(states)?;
    let _bits_per_raw_sample = coder.unsigned(states)?;
    let _chroma_planes = coder.bit(&mut states[0]);
    let _log2_h_chroma_subsample = coder.unsigned(states)?;
    let _log2_v_chroma_subsample = coder.unsigned(states)?;
    let _extra_plane = coder.bit(&mut states[0]);
    let _num_h_slices = coder.unsigned(states)?;
    let _num_v_slices = coder.unsigned(states)?;

    let table_sets = coder.unsigned(states)?;
    if table_sets > MAX_TABLE_SETS {
        return None;
    }
    let mut context_counts = Vec::new();
    for _ in 0..table_sets {
        context_counts.push(read_context_count(&mut coder)?);
    }
    let mut delta_states = [FRESH_STATES; 32];
    for contexts in context_counts {
        let states_coded = coder.bit(&mut states[0]);
        if !states_coded {
            continue;
        }
        for _ in 0..contexts {
            for states in &mut delta_states {
                coder.skip_signed(states)?;
            }
        }
    }
    coder.unsigned(states)
}

/// Reads a set of quantisation tables, each of which is a list of run lengths.
fn read_context_count(coder: &mut RangeDecoder) -> Option<u64> {
    let mut contexts = 1;
    for _ in 0..TABLES_IN_A_SET {
        let mut states = FRESH_STATES;
        let (mut entries, mut runs) = (0, 0);
        while entries < TABLE_ENTRIES {
            entries += coder.unsigned(&mut states)? + 1;
            runs += 1;
        }
        contexts *= 2 * runs - 1;
        if contexts > MAX_CONTEXTS {
            return None;
        }
    }
    Some(contexts.div_ceil(2))
}

/// `low` is always less than `range`. Past the end of its bytes it reads zeros.
struct RangeDecoder<'a> {
    bytes: std::slice::Iter<'a, u8>,
    low: u32,
    range: u32,
}

impl<'a> RangeDecoder<'a> {
    fn new(bytes: &'a [u8]) -> Option<Self> {
        let (first, rest) = bytes.split_first_chunk()?;
        let (low, range) = (u32::from(u16::from_be_bytes(*first)), 0xFF00);
        if low < range { Some(Self { bytes: rest.iter(), low, range }) } else { None }
    }

    fn bit(&mut self, state: &mut u8) -> bool {
        let share_of_one = (self.range * u32::from(*state)) >> 8;
        self.range -= share_of_one;
        let is_one = self.low >= self.range;
        if is_one {
            self.low -= self.range;
            self.range = share_of_one;
            *state = AFTER_ONE[usize::from(*state)];
        } else {
            // A zero moves the state as a one moves its mirror image.
            *state = AFTER_ONE[usize::from(state.wrapping_neg())].wrapping_neg();
        }
        if self.range < 0x100 {
            self.range <<= 8;
            self.low = self.low << 8 | u32::from(self.bytes.next().copied().unwrap_or(0));
        }
        is_one
    }

    /// `None` if it has more than 32 bits.
    fn unsigned(&mut self, states: &mut States) -> Option<u64> {
        let is_zero = self.bit(&mut states[0]);
        if is_zero {
            return Some(0);
        }
        let mut exponent = 0;
        while self.bit(&mut states[1 + exponent.min(9)]) {
            exponent += 1;
            if exponent > 31 {
                return None;
            }
        }
        let mut value = 1;
        for position in (0..exponent).rev() {
            value = 2 * value + u64::from(self.bit(&mut states[22 + position.min(9)]));
        }
        Some(value)
    }

    fn skip_signed(&mut self, states: &mut States) -> Option<()> {
        if let Some(exponent) = self.unsigned(states)?.checked_ilog2() {
            let _sign = self.bit(&mut states[11 + exponent.min(10) as usize]);
        }
        Some(())
    }
}
