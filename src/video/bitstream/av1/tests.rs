//! Headers written by the syntax tables of AV1, and what the inspector makes of them.

use crate::media::Codec;
use crate::video::bitstream::test_writer::BitWriter;
use crate::video::bitstream::{Inspector, RandomAccess, inspector};

fn obu(obu_type: u8, payload: &[u8]) -> Vec<u8> {
    [&[obu_type << 3 | 2, payload.len() as u8], payload].concat()
}

#[derive(Clone, Copy, PartialEq)]
enum Sequence {
    /// No optional element, no screen content tools and no order hints.
    Plain,
    /// Timing, a tier, a display delay, order hints of 7 bits, and tools chosen by each frame.
    Elaborate,
    /// Plain, but with frame ids.
    FrameIds,
}

impl Sequence {
    fn header(self) -> Vec<u8> {
        let mut bits = BitWriter::default();
        bits.u(3, 0).flag(false).flag(false);
        if self == Self::Elaborate {
            bits.flag(true).u(32, 1).u(32, 30).flag(true).ue(4).flag(false);
            bits.flag(true).u(5, 0).u(12, 0).u(5, 8).flag(true).flag(true).u(4, 9);
        } else {
            bits.flag(false).flag(false).u(5, 0).u(12, 0).u(5, 7);
        }
        bits.u(4, 8).u(4, 7).u(9, 319).u(8, 239).flag(self == Self::FrameIds).u(7, 0x7F);
        if self == Self::Elaborate {
            bits.flag(true).u(2, 3).flag(true).flag(true).u(3, 6);
        } else {
            bits.flag(false).flag(false).flag(false);
        }
        obu(1, &bits.finish())
    }

    fn inspector(self) -> Box<dyn Inspector> {
        inspector(Codec::Av1, &[&[0x81, 0, 0, 0][..], &self.header()].concat())
    }

    /// An inter frame that is shown. The bits around `refresh_frame_flags` are set, so that a
    /// reader that is one bit off does not find zero.
    fn inter_frame(self, error_resilient_mode: bool, refresh_frame_flags: u64) -> Vec<u8> {
        let mut bits = BitWriter::default();
        bits.flag(false).u(2, 1).flag(true).flag(error_resilient_mode).flag(true);
        if self == Self::Elaborate {
            bits.flag(true).flag(true).flag(true).u(7, 0x7F);
        } else {
            bits.flag(true);
        }
        if !error_resilient_mode {
            bits.u(3, 7);
        }
        obu(6, &bits.u(8, refresh_frame_flags).u(8, 0xFF).finish())
    }
}

fn frame(frame_type: u64, show_frame: bool) -> Vec<u8> {
    obu(6, &BitWriter::default().flag(false).u(2, frame_type).flag(show_frame).finish())
}

fn show_existing_frame() -> Vec<u8> {
    obu(3, &BitWriter::default().flag(true).u(3, 2).finish())
}

#[test]
fn a_frame_is_disposable_if_it_refreshes_no_slot() {
    for sequence in [Sequence::Plain, Sequence::Elaborate] {
        for error_resilient_mode in [false, true] {
            for flags in [0, 1, 0x80] {
                let packet = sequence.inter_frame(error_resilient_mode, flags);
                let info = sequence.inspector().inspect(&packet);
                assert_eq!(info.disposable, flags == 0);
                assert_eq!(info.needed_bytes, if flags == 0 { 0 } else { packet.len() });
                assert!(!(info.is_entry() || info.hidden || info.damaged));
            }
        }
    }
}

#[test]
fn nothing_is_dropped_from_an_unusual_sequence() {
    let mut inspector = Sequence::FrameIds.inspector();
    assert!(!inspector.inspect(&Sequence::Plain.inter_frame(false, 0)).disposable);
    assert!(!inspector.inspect(&show_existing_frame()).disposable);
}

#[test]
fn the_hidden_frames_before_a_disposable_one_are_needed() {
    // A temporal delimiter, a hidden frame, and a tile group with an extension and 200 bytes.
    let tile_group = [&[4 << 3 | 6, 0, 0xC8, 0x01][..], &[7; 200]].concat();
    let needed = [obu(2, &[]), frame(1, false), tile_group].concat();
    let mut inspector = Sequence::Plain.inspector();
    assert!(inspector.inspect(&needed).hidden);
    let info = inspector.inspect(&[&needed[..], &Sequence::Plain.inter_frame(false, 0)].concat());
    assert!(info.disposable && !info.hidden);
    assert_eq!(info.needed_bytes, needed.len());
}

#[test]
fn only_a_shown_key_frame_that_comes_first_is_an_entry() {
    let entry = |packet: &[u8]| Sequence::Plain.inspector().inspect(packet).entry;
    assert_eq!(entry(&[Sequence::Plain.header(), frame(0, true)].concat()), RandomAccess::Clean);
    assert_eq!(entry(&frame(0, false)), RandomAccess::No);
    assert_eq!(entry(&frame(2, true)), RandomAccess::No);
    assert_eq!(entry(&[frame(1, false), frame(0, true)].concat()), RandomAccess::No);
    let still_picture = obu(1, &[0b0001_1000]);
    assert_eq!(entry(&[still_picture, obu(6, &[0xFF])].concat()), RandomAccess::Clean);
}

#[test]
fn showing_an_existing_frame_is_needed_once_a_key_frame_was_hidden() {
    let mut inspector = Sequence::Plain.inspector();
    assert!(inspector.inspect(&show_existing_frame()).disposable);
    inspector.inspect(&frame(0, false));
    assert!(!inspector.inspect(&show_existing_frame()).disposable);
}

#[test]
fn a_malformed_unit_is_damage_and_a_cut_one_is_not() {
    let is_damaged = |packet: &[u8]| Sequence::Plain.inspector().inspect(packet).damaged;
    assert!(is_damaged(&[0x80 | 6 << 3 | 2, 1, 0x10]));
    assert!(is_damaged(&[0, 0, 0]));
    assert!(is_damaged(&[&[6 << 3 | 2][..], &[0x80; 8], &[0, 0x10]].concat()));
    assert!(!is_damaged(&[6 << 3 | 2, 100, 0x10]));
    assert!(!is_damaged(&[6 << 3, 0x10]));
}
