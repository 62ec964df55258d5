//! Headers written by the syntax tables of H.264, and what the inspector makes of them.

use crate::media::Codec;
use crate::video::bitstream::test_writer::{BitWriter, annex_b};
use crate::video::bitstream::{Inspector, PacketInfo, RandomAccess, inspector};

// The first byte of a NAL unit: `nal_ref_idc` and `nal_unit_type`.
const IDR: u8 = 0x65;
const REFERENCE: u8 = 0x41;
const NON_REFERENCE: u8 = 0x01;

// Values of `slice_type`.
const P: u64 = 5;
const B: u64 = 6;
const I: u64 = 7;

/// The choices of an SPS. `frame_num` has 4 bits, and `pic_order_cnt_lsb` has 5.
#[derive(Clone, Copy, Default)]
struct Sequence {
    high_444: bool,
    pic_order_cnt_type: u64,
    allows_gaps: bool,
    has_fields: bool,
}

impl Sequence {
    fn sps(self) -> Vec<u8> {
        let mut bits = BitWriter::default();
        bits.u(8, if self.high_444 { 244 } else { 77 }).u(8, 0).u(8, 30).ue(3);
        if self.high_444 {
            // Separate planes of 10 bits, with a scaling matrix.
            bits.ue(3).flag(true).ue(2).ue(2).flag(false).flag(true);
            // The first list ends early at a scale of 0, and the sixth and twelfth are whole.
            bits.flag(true).se(5).se(-13);
            for (absent, size) in [(4, 16), (5, 64)] {
                bits.u(absent, 0).flag(true);
                for _ in 0..size {
                    bits.se(1);
                }
            }
        }
        bits.ue(0).ue(self.pic_order_cnt_type);
        match self.pic_order_cnt_type {
            0 => bits.ue(1),
            1 => bits.flag(true).se(-2).se(1).ue(2).se(4).se(-4),
            _ => &mut bits,
        };
        bits.ue(4).flag(self.allows_gaps).ue(19).ue(14).flag(!self.has_fields).nal_unit(&[0x67])
    }

    fn inspector(self) -> Box<dyn Inspector> {
        inspector(Codec::H264, &annex_b(&[&self.sps(), &pps()]))
    }

    /// The first slice of a frame, or of a field if the sequence has fields.
    fn slice(self, header: u8, slice_type: u64, frame_num: u64, order_lsb: u64) -> Vec<u8> {
        let mut bits = BitWriter::default();
        bits.ue(0).ue(slice_type).ue(2);
        if self.high_444 {
            bits.u(2, 1);
        }
        bits.u(4, frame_num);
        if self.has_fields {
            bits.flag(true).flag(order_lsb % 2 == 1);
        }
        if header == IDR {
            bits.ue(6);
        }
        if self.pic_order_cnt_type == 0 {
            bits.u(5, order_lsb);
        }
        bits.nal_unit(&[header])
    }

    /// Inspects one packet for each NAL header, `slice_type`, `frame_num` and `pic_order_cnt_lsb`.
    fn inspect(self, slices: &[(u8, u64, u64, u64)]) -> Vec<PacketInfo> {
        let mut inspector = self.inspector();
        let mut infos = Vec::new();
        for &(header, slice_type, frame_num, order_lsb) in slices {
            let slice = self.slice(header, slice_type, frame_num, order_lsb);
            infos.push(inspector.inspect(&annex_b(&[&slice])));
        }
        infos
    }
}

fn pps() -> Vec<u8> {
    BitWriter::default().ue(2).ue(3).nal_unit(&[0x68])
}

/// An SEI unit with a message of 300 bytes, and then a recovery point.
fn recovery_point(recovery_frame_cnt: u64, exact_match_flag: bool) -> Vec<u8> {
    let mut bits = BitWriter::default();
    bits.u(8, 4).u(8, 0xFF).u(8, 45);
    for _ in 0..300 {
        bits.u(8, 0);
    }
    let payload =
        BitWriter::default().ue(recovery_frame_cnt).flag(exact_match_flag).u(3, 0).finish();
    bits.u(8, 6).u(8, 1).u(8, payload[0].into()).nal_unit(&[0x06])
}

fn counts(infos: &[PacketInfo]) -> Vec<i64> {
    infos.iter().map(|info| info.order.unwrap() - infos[0].order.unwrap()).collect()
}

#[test]
fn order_counts_are_read_in_each_layout_of_the_sps_and_run_on_past_a_wrap() {
    for high_444 in [false, true] {
        let infos = Sequence { high_444, ..Sequence::default() }.inspect(&[
            (IDR, I, 0, 0),
            (REFERENCE, P, 1, 16),
            (NON_REFERENCE, B, 2, 2),
            (REFERENCE, P, 2, 30),
            (REFERENCE, P, 3, 4),
            (NON_REFERENCE, B, 4, 31),
        ]);
        assert_eq!(counts(&infos), [0, 16, 2, 30, 36, 31]);
        for (number, info) in infos.iter().enumerate() {
            assert_eq!(info.entry == RandomAccess::Clean, number == 0);
            assert_eq!(info.disposable, number == 2 || number == 5);
            assert!(!(info.damaged || info.irregular || info.after_loss || info.hidden));
        }
    }
}

#[test]
fn an_idr_picture_is_shown_after_all_before_it() {
    let infos =
        Sequence::default().inspect(&[(IDR, I, 0, 0), (REFERENCE, P, 1, 8), (IDR, I, 0, 0)]);
    assert!(infos[2].order > infos[1].order);
}

#[test]
fn the_other_types_of_order_count_give_no_order_or_decoding_order() {
    let slices = [(IDR, I, 0, 0), (REFERENCE, P, 1, 0), (REFERENCE, P, 2, 0)];
    let cyclic = Sequence { pic_order_cnt_type: 1, ..Sequence::default() };
    assert!(cyclic.inspector().may_reorder() && !cyclic.inspector().may_hide());
    assert!(cyclic.inspect(&slices).iter().all(|info| info.order.is_none() && !info.damaged));
    let in_order = Sequence { pic_order_cnt_type: 2, ..Sequence::default() };
    assert!(!in_order.inspector().may_reorder());
    assert_eq!(counts(&in_order.inspect(&slices)), [0, 1, 2]);
}

#[test]
fn a_gap_in_frame_num_is_a_loss_unless_it_is_allowed_or_a_restart() {
    let after = |sequence: Sequence, previous, frame_num| {
        let info =
            sequence.inspect(&[(REFERENCE, P, previous, 0), (REFERENCE, P, frame_num, 2)])[1];
        (info.after_loss, info.irregular)
    };
    let strict = Sequence::default();
    assert_eq!(after(strict, 4, 5), (false, false));
    assert_eq!(after(strict, 15, 0), (false, false));
    assert_eq!(after(strict, 4, 6), (true, false));
    assert_eq!(after(strict, 4, 1), (false, true));
    assert_eq!(after(Sequence { allows_gaps: true, ..strict }, 4, 6), (false, false));
}

#[test]
fn only_an_intra_picture_with_an_exact_recovery_point_opens_a_gop() {
    let sequence = Sequence::default();
    let entry = |sei: &[u8], slice_type| {
        let slice = sequence.slice(REFERENCE, slice_type, 3, 6);
        sequence.inspector().inspect(&annex_b(&[sei, &slice])).entry
    };
    assert_eq!(entry(&recovery_point(0, true), I), RandomAccess::Open);
    assert_eq!(entry(&recovery_point(0, true), P), RandomAccess::No);
    assert_eq!(entry(&recovery_point(0, false), I), RandomAccess::No);
    assert_eq!(entry(&recovery_point(2, true), I), RandomAccess::No);
    assert_eq!(entry(&[], I), RandomAccess::No);
}

#[test]
fn two_fields_make_one_picture_and_a_lone_field_is_irregular() {
    let sequence = Sequence { has_fields: true, ..Sequence::default() };
    let mut inspector = sequence.inspector();
    assert!(inspector.may_hide());
    let top = sequence.slice(REFERENCE, I, 0, 6);
    let bottom = sequence.slice(REFERENCE, P, 0, 7);
    let pair = inspector.inspect(&annex_b(&[&recovery_point(0, true), &top, &bottom]));
    assert_eq!((pair.entry, pair.order, pair.irregular), (RandomAccess::Open, Some(6), false));
    assert!(inspector.inspect(&annex_b(&[&top])).irregular);
}

#[test]
fn a_configuration_record_gives_the_parameter_sets_and_the_size_of_lengths() {
    let sequence = Sequence::default();
    let listed = |unit: &[u8]| [&[0, unit.len() as u8], unit].concat();
    let (sps, pps) = (listed(&sequence.sps()), listed(&pps()));
    let record = [&[1, 77, 0, 30, 0xFD, 0xE1][..], &sps, &[1], &pps].concat();
    let mut inspector = inspector(Codec::H264, &record);
    assert_eq!(inspector.headers(), [sps, pps].concat());
    assert_eq!(
        inspector.inspect(&listed(&sequence.slice(IDR, I, 0, 0))).entry,
        RandomAccess::Clean
    );
}

#[test]
fn a_packet_of_headers_is_hidden_and_needed_whole() {
    let packet = annex_b(&[&Sequence::default().sps(), &pps()]);
    let mut inspector = inspector(Codec::H264, &[]);
    let info = inspector.inspect(&packet);
    assert!(info.hidden && info.new_headers && !info.disposable && !info.damaged);
    assert_eq!(info.needed_bytes, packet.len());
    assert!(!inspector.inspect(&packet).new_headers);
}

#[test]
fn the_banner_of_x264_is_kept_after_the_parameter_sets() {
    let banner = [&[0x06, 5, 27][..], &[0xAB; 16], b"x264 - core", &[0x80]].concat();
    let sequence = Sequence::default();
    let mut inspector = sequence.inspector();
    assert!(inspector.inspect(&annex_b(&[&banner])).new_headers);
    assert_eq!(inspector.headers(), annex_b(&[&sequence.sps(), &pps(), &banner]));
}

#[test]
fn a_damaged_packet_is_never_disposable() {
    let sequence = Sequence::default();
    let slice = sequence.slice(NON_REFERENCE, B, 1, 2);
    let forbidden_bit = sequence.slice(NON_REFERENCE | 0x80, B, 1, 2);
    let hole = [&slice[..], &[0; 8], &[7]].concat();
    let unknown_pps = BitWriter::default().ue(0).ue(B).ue(9).u(9, 1).nal_unit(&[NON_REFERENCE]);
    for unit in [&forbidden_bit[..], &hole, &unknown_pps, &slice[..2], &[]] {
        let info = sequence.inspector().inspect(&annex_b(&[unit]));
        assert!(info.damaged && !info.disposable, "{unit:?}");
    }
}
