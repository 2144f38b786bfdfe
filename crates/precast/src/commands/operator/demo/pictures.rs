//! The demo's pictures, which are drawn here and uploaded as any user's are.

use std::io::Cursor;

use anyhow::Result;
use futures_util::stream;
use image::{ImageFormat, Rgb, RgbImage};
use precast_node::{NewFile, Node};
use precast_protocol::Ccid;
use url::Url;

pub(super) const MEDIA_TYPE: &str = "image/png";

const COLOURS: [[u8; 3]; 8] = [
    [214, 93, 54],
    [52, 120, 190],
    [142, 84, 180],
    [46, 145, 110],
    [205, 70, 120],
    [190, 140, 30],
    [40, 140, 160],
    [110, 110, 120],
];

/// A head and shoulders, in a colour of its own.
pub(super) fn avatar(number: usize) -> RgbImage {
    RgbImage::from_fn(96, 96, |x, y| {
        let is_figure = is_within(x, y, (48, 38), 17) || is_within(x, y, (48, 96), 35);
        Rgb(if is_figure { [250, 246, 238] } else { COLOURS[number % COLOURS.len()] })
    })
}

/// The sun over two hills.
pub(super) fn landscape() -> RgbImage {
    RgbImage::from_fn(480, 200, |x, y| {
        let is_below_hill = |top: f32, phase: f32| y as f32 > top + 18.0 * (x as f32 / 70.0 + phase).sin();
        Rgb(match () {
            () if is_below_hill(160.0, 2.0) => [44, 84, 78],
            () if is_below_hill(125.0, 0.0) => [84, 122, 104],
            () if is_within(x, y, (330, 95), 34) => [255, 236, 170],
            () => [250, 150 + (y / 2) as u8, 110 + (y / 3) as u8],
        })
    })
}

fn is_within(x: u32, y: u32, centre: (u32, u32), radius: u32) -> bool {
    x.abs_diff(centre.0).pow(2) + y.abs_diff(centre.1).pow(2) <= radius.pow(2)
}

/// Gives its URL, or `None` if the settings leave no room for it.
pub(super) async fn upload(
    node: &Node,
    public_url: &Url,
    owner: &Ccid,
    picture: &RgbImage,
) -> Result<Option<String>> {
    let (Some(files), mut png) = (node.files(), Vec::new()) else { return Ok(None) };
    picture.write_to(&mut Cursor::new(&mut png), ImageFormat::Png)?;
    let requester = node.administration().requester_for(owner).await?;
    let file = NewFile { mime: MEDIA_TYPE.into(), size: png.len() as u64, sha256: None };
    let Ok((_, ticket)) = files.announce(&requester, file).await else { return Ok(None) };
    let file = files.receive(&ticket, None, stream::iter([Ok(png.into())])).await?;
    Ok(Some(precast_http::file_url(public_url, &file)))
}
