use std::{io::Cursor, path::Path};

use axum::http::Request;
use data_encoding::HEXLOWER;
use image::{ImageFormat, Rgb, RgbImage};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Reply, Server, User};

pub(crate) fn sha256(bytes: &[u8]) -> String {
    HEXLOWER.encode(&Sha256::digest(bytes))
}

/// The path and query of an absolute URL.
pub(crate) fn target_of(url: &Value) -> String {
    url.as_str().unwrap().parse::<axum::http::Uri>().unwrap().path_and_query().unwrap().to_string()
}

/// Its left half is red, and its right half blue.
pub(crate) fn picture(width: u32, height: u32, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    RgbImage::from_fn(width, height, |x, _| if x < width / 2 { Rgb([255, 0, 0]) } else { Rgb([0, 0, 255]) })
        .write_to(&mut bytes, format)
        .unwrap();
    bytes.into_inner()
}

/// The sizes of all files below a folder.
pub(crate) fn sizes_below(folder: &Path) -> Vec<u64> {
    let entries = folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| Some((entry.path(), entry.metadata().ok()?)));
    entries
        .flat_map(|(path, entry)| if entry.is_dir() { sizes_below(&path) } else { vec![entry.len()] })
        .collect()
}

impl Server {
    pub(crate) async fn put_file(&self, presigned: &Value, mime: &str, bytes: &[u8]) -> Reply {
        self.send(
            Request::put(target_of(&presigned["url"]))
                .header("content-type", mime)
                .body(bytes.to_vec())
                .unwrap(),
        )
        .await
    }

    pub(crate) fn stored_sizes(&self) -> Vec<u64> {
        sizes_below(&self.folder.path().join("files"))
    }
}

impl User {
    pub(crate) async fn send(&self, method: &str, target: &str, body: Value) -> Reply {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.server.send(self.request(method, target).body(body).unwrap()).await
    }

    pub(crate) async fn presign(&self, mime: &str, bytes: &[u8]) -> Reply {
        self.send(
            "POST",
            "/api/v2/storage/presign",
            json!({"contentType": mime, "size": bytes.len(), "sha256": sha256(bytes)}),
        )
        .await
    }

    /// As the official app does. Gives the file object.
    pub(crate) async fn upload(&self, mime: &str, bytes: &[u8]) -> Value {
        let mut presigned = self.presign(mime, bytes).await.expect(200).json()["content"].take();
        assert_eq!(
            self.server.put_file(&presigned, mime, bytes).await.expect(200).json()["content"],
            presigned["file"]
        );
        presigned["file"].take()
    }

    pub(crate) async fn used_bytes(&self) -> u64 {
        self.get("/api/v2/storage/user").await.json()["content"]["totalBytes"].as_u64().unwrap()
    }
}
