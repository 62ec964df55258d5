//! The tags that tell HDR and anamorphic pictures. Their numbers are those of ITU-T H.273, which
//! FFmpeg uses too.

/// A transfer function of ITU-R BT.2100.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum HdrTransfer {
    Pq,
    Hlg,
}

impl HdrTransfer {
    /// `None` for any transfer of SDR.
    pub(crate) fn of(transfer_characteristics: u32) -> Option<Self> {
        match transfer_characteristics {
            16 => Some(Self::Pq),
            18 => Some(Self::Hlg),
            _ => None,
        }
    }
}

/// The primaries that HDR comes in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Gamut {
    Bt709,
    P3,
    Bt2020,
}

/// How the RGB of an HDR picture stands for light.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Hdr {
    pub(crate) transfer: HdrTransfer,
    pub(crate) gamut: Gamut,
}

impl Hdr {
    pub(super) fn of(transfer_characteristics: u32, colour_primaries: u32) -> Option<Self> {
        let gamut = match colour_primaries {
            // Those of standard definition are near enough to BT.709's.
            1 | 5..=7 => Gamut::Bt709,
            11 | 12 => Gamut::P3,
            _ => Gamut::Bt2020,
        };
        Some(Self { transfer: HdrTransfer::of(transfer_characteristics)?, gamut })
    }
}

/// What a stream's headers say of its pictures, before any is decoded.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct StatedTags {
    pub(crate) sample_aspect_ratio: Option<f64>,
    pub(crate) transfer_characteristics: Option<u32>,
}
