//! Content codings (RFC 9110 §8.4.1): which one a client gets, and compressing with it.

use std::{cell::RefCell, io};

use async_compression::{
    Level,
    tokio::bufread::{GzipEncoder, ZstdEncoder},
    zstd::CParameter,
};
use axum::{
    body::{Body, Bytes},
    http::{
        HeaderMap, HeaderValue,
        header::{ACCEPT_ENCODING, ACCEPT_RANGES, CONTENT_ENCODING, CONTENT_LENGTH},
    },
};
use futures_util::TryStreamExt;
use libdeflater::CompressionLvl;
use tokio_util::io::{ReaderStream, StreamReader};

/// A smaller answer fits into a packet either way, and hardly shrinks.
pub(crate) const MIN_COMPRESSED_BYTES: usize = 256;

const ZSTD_LEVEL: i32 = 1;

/// 128 KiB. Each stream has a window of its own.
const STREAM_WINDOW_LOG: u32 = 17;
const STREAM_PIECE_BYTES: usize = 32 << 10;

/// What either compressor of a stream takes, with its buffers.
pub(crate) const STREAM_COMPRESSOR_BYTES: usize = 768 << 10;

thread_local! {
    // Setting one up costs more than compressing a page.
    static ZSTD: RefCell<zstd::bulk::Compressor<'static>> = new_zstd().expect("its parameters are in range").into();
    static GZIP: RefCell<libdeflater::Compressor> =
        libdeflater::Compressor::new(CompressionLvl::new(1).expect("the level exists")).into();
}

/// A coding that this server can apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Gzip,
    Zstd,
}

impl Encoding {
    /// The one that a request likes best, and of equals zstd (RFC 9110 §12.5.3).
    ///
    /// If it rules out everything it gets the plain answer, as §12.1 allows: a 406 would make an applied commit look refused.
    pub(crate) fn accepted_by(request: &HeaderMap) -> Option<Self> {
        let [mut gzip, mut zstd, mut identity, mut any] = [None; 4];
        let lines = request.get_all(ACCEPT_ENCODING).iter().filter_map(|line| line.to_str().ok());
        for item in lines.flat_map(|line| line.split(',')) {
            let (name, weight) =
                item.split_once(';').map_or((item, 1.0), |(name, rest)| (name, weight_in(rest)));
            let is = |known: &str| name.trim_ascii().eq_ignore_ascii_case(known);
            match () {
                () if is("gzip") || is("x-gzip") => gzip = Some(weight),
                () if is("zstd") => zstd = Some(weight),
                () if is("identity") => identity = Some(weight),
                () if is("*") => any = Some(weight),
                () => {}
            }
        }
        // Whoever sends `*` may not have heard of zstd.
        let (gzip, zstd) = (gzip.or(any).unwrap_or(0.0), zstd.unwrap_or(0.0));
        let (best, weight) = if zstd >= gzip { (Self::Zstd, zstd) } else { (Self::Gzip, gzip) };
        (weight > 0.0 && weight >= identity.unwrap_or(0.0)).then_some(best)
    }

    /// The result has no spare room, so its length says what it holds of memory.
    pub(crate) fn compress(self, bytes: &[u8]) -> Bytes {
        let packed = match self {
            Self::Zstd => {
                ZSTD.with_borrow_mut(|zstd| zstd.compress(bytes).expect("it allots the most that is needed"))
            }
            Self::Gzip => GZIP.with_borrow_mut(|gzip| {
                let mut packed = vec![0; gzip.gzip_compress_bound(bytes.len())];
                let length = gzip.gzip_compress(bytes, &mut packed).expect("that is the most that is needed");
                packed.truncate(length);
                packed
            }),
        };
        Bytes::copy_from_slice(&packed)
    }

    /// Sends what it has whenever the body has to wait.
    pub(crate) fn compress_stream(self, body: Body) -> Body {
        let plain = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
        match self {
            Self::Zstd => {
                let parameters = [CParameter::window_log(STREAM_WINDOW_LOG)];
                let packed =
                    ZstdEncoder::with_quality_and_params(plain, Level::Precise(ZSTD_LEVEL), &parameters);
                Body::from_stream(ReaderStream::with_capacity(packed, STREAM_PIECE_BYTES))
            }
            Self::Gzip => {
                let packed = GzipEncoder::with_quality(plain, Level::Fastest);
                Body::from_stream(ReaderStream::with_capacity(packed, STREAM_PIECE_BYTES))
            }
        }
    }

    /// Makes a response's headers describe its compressed body.
    pub(crate) fn mark(self, response: &mut HeaderMap) {
        let name = if self == Self::Zstd {
            const { HeaderValue::from_static("zstd") }
        } else {
            const { HeaderValue::from_static("gzip") }
        };
        response.insert(CONTENT_ENCODING, name);
        response.remove(CONTENT_LENGTH);
        response.remove(ACCEPT_RANGES);
    }
}

/// Rows repeat long stretches of the rows just before them, so a small table and long steps find nearly all there is.
fn new_zstd() -> io::Result<zstd::bulk::Compressor<'static>> {
    use zstd::zstd_safe::{CParameter::*, ParamSwitch};

    let mut zstd = zstd::bulk::Compressor::new(ZSTD_LEVEL)?;
    // With a step (`TargetLength`), zstd would leave the literals as they are. Most are hex digits, which halve.
    for parameter in [HashLog(11), MinMatch(7), TargetLength(4), LiteralCompressionMode(ParamSwitch::Enable)]
    {
        zstd.set_parameter(parameter)?;
    }
    Ok(zstd)
}

/// What does not parse counts as a refusal, since the plain answer is always safe.
fn weight_in(parameter: &str) -> f32 {
    let weight = parameter.trim_ascii().strip_prefix(['q', 'Q']).and_then(|rest| rest.strip_prefix('='));
    weight.and_then(|weight| weight.parse().ok()).filter(|weight| (0.0..=1.0).contains(weight)).unwrap_or(0.0)
}

#[cfg(test)]
mod tests {
    use super::{Encoding::*, *};

    #[test]
    fn signatures_shrink_by_half_although_they_never_repeat() {
        let hashes = (0_u8..200).map(|number| format!("{:032x}", xxhash_rust::xxh3::xxh3_128(&[number])));
        let digits: String = hashes.collect();
        for encoding in [Gzip, Zstd] {
            assert!(encoding.compress(digits.as_bytes()).len() < digits.len() * 6 / 10, "{encoding:?}");
        }
    }

    #[test]
    fn a_client_gets_what_it_likes_best_and_nothing_that_it_has_ruled_out() {
        for (header, expected) in [
            ("gzip, deflate, br, zstd", Some(Zstd)),
            ("GZIP,deflate", Some(Gzip)),
            ("zstd;q=0.5, gzip", Some(Gzip)),
            ("zstd ; Q=0, gzip;q=0.001", Some(Gzip)),
            ("*", Some(Gzip)),
            ("*, gzip;q=0", None),
            ("gzip;q=0.5, identity", None),
            ("zstd;q=high", None),
            ("br, identity;q=0", None),
            ("", None),
        ] {
            let headers = HeaderMap::from_iter([(ACCEPT_ENCODING, HeaderValue::from_static(header))]);
            assert_eq!(Encoding::accepted_by(&headers), expected, "{header}");
        }
    }
}
