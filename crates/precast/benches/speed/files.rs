//! The rows about files and pictures. They have a server of their own, which starts empty.

use std::{fs, io::Cursor, path::Path};

use anyhow::{Context, Result, ensure};
use image::{ImageFormat, Rgb, RgbImage};
use serde_json::{Value, json};

use crate::{
    calls::{self, at_random},
    cores::Cores,
    data::DOMAIN,
    fill::commit,
    http::{Call, Connection},
    instance::{THIS_PRECAST, serving as serving_from},
    load::{CLIENTS, compare},
    nginx,
    server::Server,
    stage::Stage,
    table::{Table, Target},
};

const FILE_BYTES: usize = 100_000;
/// All of the first number fit into the server's memory cache, and a sixth of the second.
const FILE_COUNTS: [usize; 2] = [100, 1000];
const PHOTOS: usize = 20;
const LARGE_FILE_BYTES: usize = 200 << 20;

struct Uploader {
    connection: Connection,
    token: String,
}

pub(crate) async fn serving(stage: &Stage, table: &mut Table) -> Result<()> {
    let (folder, user) = (stage.throw_away.path(), &stage.large.data.owners[0]);
    let (data, copies) = (folder.join("files"), folder.join("nginx"));
    fs::create_dir(&copies)?;
    let (server, nginx) = Cores::Server.host(|| {
        Ok((Server::start(&mut serving_from(THIS_PRECAST.as_ref(), &data))?, nginx::serve(&copies)?))
    })?;
    let mut uploader = Uploader { connection: Connection::open(server.address).await?, token: user.token() };
    let entity = json!(user.entity).to_string();
    uploader.connection.send(&Call::post("/api/v2/register", "application/json", entity.as_bytes())).await?;
    uploader.connection.send(&commit(&user.enacted())).await?;

    let idle = server.anonymous_mib()?;
    let large = random_bytes(LARGE_FILE_BYTES);
    let peak = server.peak_mib(uploader.upload("video/mp4", &large)).await?.1;

    let (mut files, mut thumbnails) = (Vec::new(), Vec::new());
    for _ in 0..FILE_COUNTS[1] {
        files.push(uploader.upload("image/avif", &random_bytes(FILE_BYTES)).await?);
    }
    for _ in 0..PHOTOS {
        let path = uploader.upload("image/jpeg", &photo()?).await?;
        thumbnails.push(format!("/api/v2/image/256x/https://{DOMAIN}{path}"));
    }
    for (work, targets) in [
        ("A 100 KB file, one of 100", &files[..FILE_COUNTS[0]]),
        ("A 100 KB file, one of 1,000", &files[..]),
        ("A cached thumbnail", &thumbnails[..]),
    ] {
        let copied = copy_responses(&mut uploader.connection, targets, &copies).await?;
        let load = |address, targets: &[String]| {
            calls::load(
                address,
                CLIENTS,
                at_random(Vec::from_iter(targets.iter().map(|it| Call::get(it, None)))),
            )
        };
        let [ours, theirs] =
            compare([load(server.address, targets).await?, load(nginx.address, &copied).await?]).await?;
        table.rate(work, &ours, ("nginx", &theirs), Target::AtLeast(0.5));
    }
    table.amount("Anonymous memory during an upload of 200 MiB, more than idle", (peak - idle, " MiB"), 16.0);
    Ok(())
}

impl Uploader {
    /// Gives the path of the file's URL.
    async fn upload(&mut self, mime: &str, bytes: &[u8]) -> Result<String> {
        let call = Call::post("/api/v2/storage/files", mime, bytes)
            .with_header("Authorization", &format!("Bearer {}", self.token));
        let answer: Value = serde_json::from_slice(&self.connection.send(&call).await?)?;
        ensure!(answer["content"]["size"] == bytes.len(), "{answer}");
        Ok(url::Url::parse(answer["content"]["url"].as_str().context("no url")?)?.path().into())
    }
}

/// Saves what precast answers for each target as a file, and gives those files' paths on nginx.
async fn copy_responses(
    connection: &mut Connection,
    targets: &[String],
    folder: &Path,
) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    for (number, target) in targets.iter().enumerate() {
        fs::write(folder.join(number.to_string()), connection.send(&Call::get(target, None)).await?)?;
        paths.push(format!("/{number}"));
    }
    Ok(paths)
}

fn random_bytes(count: usize) -> Vec<u8> {
    let mut bytes = vec![0; count];
    fastrand::fill(&mut bytes);
    bytes
}

/// Squares of random colours, whose thumbnail is about as large as a photo's.
fn photo() -> Result<Vec<u8>> {
    let colours = random_bytes(3 * 32 * 24);
    let picture = RgbImage::from_fn(1600, 1200, |x, y| {
        let start = 3 * (x / 50 + 32 * (y / 50)) as usize;
        Rgb([colours[start], colours[start + 1], colours[start + 2]])
    });
    let mut bytes = Cursor::new(Vec::new());
    picture.write_to(&mut bytes, ImageFormat::Jpeg)?;
    Ok(bytes.into_inner())
}
