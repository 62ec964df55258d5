//! Headers written by the syntax tables of HEVC, and what the inspector makes of them.

use crate::media::Codec;
use crate::video::bitstream::test_writer::{BitWriter, annex_b};
use crate::video::bitstream::{Inspector, PacketInfo, RandomAccess, inspector};

// Values of `nal_unit_type`.
const TRAIL_N: u8 = 0;
const TRAIL_R: u8 = 1;
const RADL_R: u8 = 7;
const RASL_N: u8 = 8;
const BLA_W_LP: u8 = 16;
const IDR_W_RADL: u8 = 19;
const CRA: u8 = 21;

fn header(unit_type: u8, temporal_id: u8) -> [u8; 2] {
    [unit_type << 1, temporal_id + 1]
}

/// The choices of an SPS and its PPS. `slice_pic_order_cnt_lsb` has 5 bits.
#[derive(Clone, Copy)]
struct Sequence {
    /// Three sub-layers, separate planes, a window, extra slice bits and `pic_output_flag`.
    has_every_option: bool,
    reorder_pics: u64,
}

const PLAIN: Sequence = Sequence { has_every_option: false, reorder_pics: 2 };
const ELABORATE: Sequence = Sequence { has_every_option: true, reorder_pics: 2 };

impl Sequence {
    fn sps(self) -> Vec<u8> {
        let mut bits = BitWriter::default();
        bits.u(4, 0).u(3, if self.has_every_option { 2 } else { 0 }).flag(true);
        bits.u(8, 1).u(32, 0x6000_0000).u(48, 0x9000_0000_0000).u(8, 93);
        if self.has_every_option {
            // The first sub-layer states a profile and a level, and the second only a level.
            bits.u(4, 0b1101).u(12, 0);
            bits.u(8, 1).u(32, 0x6000_0000).u(48, 0).u(8, 60).u(8, 90);
            bits.ue(5).ue(3).flag(true).ue(320).ue(240);
            bits.flag(true).ue(1).ue(2).ue(3).ue(4).ue(2).ue(2).ue(1);
            bits.flag(true).ue(1).ue(0).ue(7).ue(2).ue(0).ue(7);
        } else {
            bits.ue(5).ue(1).ue(320).ue(240).flag(false).ue(0).ue(0).ue(1).flag(false);
        }
        bits.ue(4).ue(self.reorder_pics).ue(5).nal_unit(&header(33, 0))
    }

    fn pps(self) -> Vec<u8> {
        let extra_bits = if self.has_every_option { 2 } else { 0 };
        let mut bits = BitWriter::default();
        bits.ue(9).ue(5).flag(true).flag(self.has_every_option).u(3, extra_bits);
        bits.nal_unit(&header(34, 0))
    }

    fn inspector(self) -> Box<dyn Inspector> {
        inspector(Codec::Hevc, &annex_b(&[&self.sps(), &self.pps()]))
    }

    fn slice(self, header: [u8; 2], order_lsb: u64, pic_output_flag: bool) -> Vec<u8> {
        let unit_type = header[0] >> 1;
        let mut bits = BitWriter::default();
        bits.flag(true);
        if unit_type >= BLA_W_LP {
            bits.flag(false);
        }
        bits.ue(9);
        if self.has_every_option {
            bits.u(2, 0).ue(2).flag(pic_output_flag).u(2, 1);
        } else {
            bits.ue(2);
        }
        if unit_type != IDR_W_RADL {
            bits.u(5, order_lsb);
        }
        bits.nal_unit(&header)
    }

    /// Inspects one packet for each `nal_unit_type`, temporal id and `slice_pic_order_cnt_lsb`.
    fn inspect(self, slices: &[(u8, u8, u64)]) -> Vec<PacketInfo> {
        let mut inspector = self.inspector();
        let mut infos = Vec::new();
        for &(unit_type, temporal_id, order_lsb) in slices {
            let slice = self.slice(header(unit_type, temporal_id), order_lsb, true);
            infos.push(inspector.inspect(&annex_b(&[&slice])));
        }
        infos
    }
}

#[test]
fn the_sps_is_read_in_each_layout() {
    for (sequence, top_layer) in [(PLAIN, 0), (ELABORATE, 2)] {
        let inspector = sequence.inspector();
        assert_eq!(inspector.top_layer(), top_layer);
        assert_eq!(inspector.may_hide(), sequence.has_every_option);
        assert!(inspector.may_reorder());
        assert!(!Sequence { reorder_pics: 0, ..sequence }.inspector().may_reorder());
    }
}

#[test]
fn order_counts_derive_from_the_last_reference_of_the_lowest_layer() {
    for sequence in [PLAIN, ELABORATE] {
        let infos = sequence.inspect(&[
            (IDR_W_RADL, 0, 0),
            (TRAIL_R, 0, 16),
            (TRAIL_R, 1, 2),
            (TRAIL_N, 0, 1),
            (TRAIL_R, 0, 30),
            (TRAIL_R, 0, 4),
        ]);
        let counts = infos.iter().map(|info| info.order.unwrap() - infos[0].order.unwrap());
        assert_eq!(counts.collect::<Vec<_>>(), [0, 16, 2, 1, 30, 36]);
        for (number, info) in infos.iter().enumerate() {
            assert_eq!(info.entry == RandomAccess::Clean, number == 0);
            assert_eq!(info.layer, u8::from(number == 2));
            assert_eq!(info.disposable, number == 3);
            assert!(!(info.damaged || info.irregular || info.hidden));
        }
    }
}

#[test]
fn rasl_pictures_are_hidden_only_where_their_entry_begins_a_sequence() {
    let infos = PLAIN.inspect(&[
        (CRA, 0, 8),
        (RASL_N, 0, 6),
        (RADL_R, 0, 7),
        (CRA, 0, 16),
        (RASL_N, 0, 14),
        (BLA_W_LP, 0, 4),
        (RASL_N, 0, 2),
    ]);
    for (number, info) in infos.iter().enumerate() {
        assert_eq!(info.entry == RandomAccess::Open, [0, 3, 5].contains(&number));
        assert_eq!(info.hidden, number == 1 || number == 6);
        assert_eq!(info.decodable_leading, number == 2);
    }
    assert!(infos[6].order > infos[3].order);
}

#[test]
fn a_cra_picture_after_the_end_of_a_sequence_begins_another() {
    let mut inspector = PLAIN.inspector();
    let cra = PLAIN.slice(header(CRA, 0), 8, true);
    let packet = annex_b(&[&cra, &header(36, 0)]);
    assert_eq!(inspector.inspect(&packet).needed_bytes, packet.len());
    inspector.inspect(&annex_b(&[&cra]));
    assert!(inspector.inspect(&annex_b(&[&PLAIN.slice(header(RASL_N, 0), 6, true)])).hidden);
}

#[test]
fn a_picture_that_is_not_output_is_hidden() {
    let slice = ELABORATE.slice(header(TRAIL_R, 0), 3, false);
    let info = ELABORATE.inspector().inspect(&annex_b(&[&slice]));
    assert!(info.hidden && !info.damaged);
}

#[test]
fn two_pictures_in_a_packet_are_irregular_unless_one_is_of_another_layer() {
    let base = PLAIN.slice(header(TRAIL_R, 0), 3, true);
    let second_view = PLAIN.slice([TRAIL_R << 1, 1 << 3 | 1], 3, true);
    assert!(PLAIN.inspector().inspect(&annex_b(&[&base, &base])).irregular);
    assert!(!PLAIN.inspector().inspect(&annex_b(&[&base, &second_view])).irregular);
}

#[test]
fn a_configuration_record_gives_the_parameter_sets_and_the_size_of_lengths() {
    let listed = |unit: &[u8]| [&[0, unit.len() as u8], unit].concat();
    let (sps, pps) = (listed(&PLAIN.sps()), listed(&PLAIN.pps()));
    let record = [&[1; 21][..], &[0x0D, 2], &[0xA2, 0, 1], &pps, &[0xA1, 0, 1], &sps].concat();
    let mut inspector = inspector(Codec::Hevc, &record);
    assert_eq!(inspector.headers(), [sps, pps].concat());

    let slice = PLAIN.slice(header(TRAIL_N, 0), 3, true);
    assert!(inspector.inspect(&listed(&slice)).disposable);
    let blank_end = inspector.inspect(&listed(&[&slice[..], &[0; 16]].concat()));
    assert!(blank_end.damaged && !blank_end.disposable);
}

#[test]
fn the_essentials_of_a_packet_lack_its_sei_units() {
    let slice = PLAIN.slice(header(TRAIL_R, 0), 3, true);
    let packet = annex_b(&[&header(39, 0), &slice, &header(40, 0)]);
    assert_eq!(PLAIN.inspector().essentials(&packet), Some(annex_b(&[&slice])));
}
