//! Makes a picture smaller, upright and free of metadata. It takes a thread for up to some seconds.

use std::{io::Cursor, str::FromStr};

use bytes::Bytes;
use fast_image_resize::Resizer;
use image::{
    AnimationDecoder, DynamicImage, ImageDecoder, ImageEncoder, ImageFormat, ImageReader, ImageResult,
    Limits,
    codecs::{
        gif::GifDecoder,
        jpeg::JpegEncoder,
        png::{PngDecoder, PngEncoder},
        webp::{WebPDecoder, WebPEncoder},
    },
    metadata::Orientation,
};

use xxhash_rust::xxh3::xxh3_64;

use crate::base::{Error, Result};

/// The largest that phones take by default. Its header tells, so a larger one is never decoded.
const MAX_PIXELS: u64 = 52_000_000;
const MAX_SIDE: u32 = 20_000;
const MAX_DECODED_BYTES: u64 = 4 * MAX_PIXELS;
const JPEG_QUALITY: u8 = 80;

/// The box that a picture has to fit into, as `512x`, `x128`, `96x96,webp` or `x`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resize {
    max_width: u32,
    max_height: u32,
    wants_webp: bool,
}

/// A picture that is ready to send.
#[derive(Clone)]
pub struct Picture {
    /// Always of the type `image`.
    pub mime: String,
    /// Its bytes.
    pub bytes: Bytes,
    /// Of its bytes.
    pub hash: u64,
}

impl Picture {
    pub(super) fn new(mime: &str, bytes: Bytes) -> Self {
        Self { mime: mime.to_owned(), hash: xxh3_64(&bytes), bytes }
    }
}

impl FromStr for Resize {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let size = text.strip_suffix(",webp").unwrap_or(text);
        let side = |side: &str| {
            if matches!(side, "" | "0") {
                Some(MAX_SIDE)
            } else {
                side.parse().ok().map(|side: u32| side.clamp(1, MAX_SIDE))
            }
        };
        let sides = size.split_once('x').and_then(|(width, height)| side(width).zip(side(height)));
        let (max_width, max_height) = sides
            .ok_or_else(|| Error::invalid("operator", "must be <width>x<height>, such as 512x or x128"))?;
        Ok(Self { max_width, max_height, wants_webp: size != text })
    }
}

impl Resize {
    /// Tells it from others in a cache.
    pub(super) fn name(self) -> String {
        format!("{}x{}{}", self.max_width, self.max_height, if self.wants_webp { ",webp" } else { "" })
    }

    fn fit(self, (width, height): (u32, u32)) -> (u32, u32) {
        let scale = f64::min(
            f64::from(self.max_width) / f64::from(width),
            f64::from(self.max_height) / f64::from(height),
        )
        .min(1.0);
        let scaled = |side: u32| ((f64::from(side) * scale).round() as u32).max(1);
        (scaled(width), scaled(height))
    }
}

/// A picture that is animated, too large or of another format is given back as it is: the app has no fallback.
pub(super) fn convert(bytes: Bytes, declared: Option<&mime::Mime>, resize: Resize) -> Result<Picture> {
    let format = image::guess_format(&bytes).ok();
    // A decoder that panics on a stranger's bytes has only failed.
    let converted =
        format.and_then(|format| std::panic::catch_unwind(|| try_convert(&bytes, format, resize)).ok());
    match converted {
        Some(Ok(Some(picture))) => return Ok(picture),
        Some(Err(error)) => tracing::debug!(error = ?error.to_string(), "picture not converted"),
        _ => {}
    }
    // Some formats' signatures are so short that any text may start with one.
    let known = format.filter(|format| {
        matches!(
            format,
            ImageFormat::Avif | ImageFormat::Gif | ImageFormat::Jpeg | ImageFormat::Png | ImageFormat::WebP
        )
    });
    let declared = declared.filter(|mime| mime.type_() == mime::IMAGE).map(mime::Mime::essence_str);
    let mime = known.map(|format| format.to_mime_type()).or(declared);
    Ok(Picture::new(mime.ok_or_else(|| Error::invalid("url", "it leads to no picture"))?, bytes))
}

fn try_convert(bytes: &[u8], format: ImageFormat, resize: Resize) -> ImageResult<Option<Picture>> {
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    reader.limits(limits());
    let mut decoder = reader.into_decoder()?;
    let (width, height) = decoder.dimensions();
    let is_too_large =
        u64::from(width) * u64::from(height) > MAX_PIXELS || decoder.total_bytes() > MAX_DECODED_BYTES;
    if is_too_large || width == 0 || height == 0 || is_animated(bytes, format)? {
        return Ok(None);
    }
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    // Without its colour profile, a phone's photo looks dull. Bytes 16 to 19 name the profile's colour space.
    let profile = decoder.icc_profile().ok().flatten().filter(|profile| profile.get(16..20) == Some(b"RGB "));
    let decoded = DynamicImage::from_decoder(decoder)?;
    let source: DynamicImage =
        if decoded.color().has_alpha() { decoded.into_rgba8().into() } else { decoded.into_rgb8().into() };

    // Turning the small picture is cheaper than turning the large one.
    let is_sideways = matches!(
        orientation,
        Orientation::Rotate90
            | Orientation::Rotate270
            | Orientation::Rotate90FlipH
            | Orientation::Rotate270FlipH
    );
    let stored_box = if is_sideways {
        Resize { max_width: resize.max_height, max_height: resize.max_width, ..resize }
    } else {
        resize
    };
    let Some(mut picture) = scale(source, stored_box.fit((width, height))) else { return Ok(None) };
    picture.apply_orientation(orientation);

    let is_photo = matches!(format, ImageFormat::Jpeg | ImageFormat::WebP) && !picture.color().has_alpha();
    let mut out = Vec::new();
    let format = match (resize.wants_webp, is_photo) {
        (true, _) => {
            encode(&picture, profile, WebPEncoder::new_lossless(&mut out)).map(|()| ImageFormat::WebP)
        }
        (false, true) => encode(&picture, profile, JpegEncoder::new_with_quality(&mut out, JPEG_QUALITY))
            .map(|()| ImageFormat::Jpeg),
        (false, false) => encode(&picture, profile, PngEncoder::new(&mut out)).map(|()| ImageFormat::Png),
    }?;
    Ok(Some(Picture::new(format.to_mime_type(), out.into())))
}

fn limits() -> Limits {
    let mut limits = Limits::default();
    (limits.max_image_width, limits.max_image_height, limits.max_alloc) =
        (Some(MAX_SIDE), Some(MAX_SIDE), Some(MAX_DECODED_BYTES));
    limits
}

fn is_animated(bytes: &[u8], format: ImageFormat) -> ImageResult<bool> {
    Ok(match format {
        ImageFormat::Png => PngDecoder::with_limits(Cursor::new(bytes), limits())?.is_apng()?,
        ImageFormat::WebP => WebPDecoder::new(Cursor::new(bytes))?.has_animation(),
        ImageFormat::Gif => {
            let mut decoder = GifDecoder::new(Cursor::new(bytes))?;
            decoder.set_limits(limits())?;
            decoder.into_frames().nth(1).is_some()
        }
        _ => false,
    })
}

fn scale(source: DynamicImage, (width, height): (u32, u32)) -> Option<DynamicImage> {
    if (width, height) == (source.width(), source.height()) {
        return Some(source);
    }
    let mut scaled = DynamicImage::new(width, height, source.color());
    Resizer::new().resize(&source, &mut scaled, None).ok().map(|()| scaled)
}

fn encode(
    picture: &DynamicImage,
    profile: Option<Vec<u8>>,
    mut encoder: impl ImageEncoder,
) -> ImageResult<()> {
    profile
        .map_or(Ok(()), |profile| encoder.set_icc_profile(profile))
        .map_err(image::ImageError::Unsupported)?;
    picture.write_with_encoder(encoder)
}
