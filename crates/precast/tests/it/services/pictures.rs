use image::{Frame, GenericImageView, ImageFormat, RgbaImage, codecs::gif::GifEncoder};
use serde_json::Value;

use super::{beside_site, typed};
use crate::harness::*;

async fn proxied(server: &Server, operator: &str, url: &str) -> Reply {
    server.guest().get(&format!("/api/v2/image/{operator}/{url}")).await
}

fn size_of(reply: Reply) -> (u32, u32) {
    image::load_from_memory(&reply.expect(200).body).unwrap().dimensions()
}

/// A JPEG whose Exif says to turn it to the right, and has a secret after that.
fn sideways_photo() -> Vec<u8> {
    let exif = b"Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0SECRET PLACE";
    let jpeg = picture(400, 200, ImageFormat::Jpeg);
    [&jpeg[..2], b"\xff\xe1", &(exif.len() as u16 + 2).to_be_bytes(), exif, &jpeg[2..]].concat()
}

#[tokio::test]
async fn a_picture_is_fitted_turned_upright_and_stripped_but_never_enlarged() {
    let pages = vec![
        ("/p%20q.png?v=a%2Fb", typed("application/octet-stream"), picture(600, 300, ImageFormat::Png)),
        ("/moved", ("location", "/photo"), Vec::new()),
        ("/photo", typed("image/jpeg"), sideways_photo()),
    ];
    let (server, requests) = beside_site(Config::default(), pages).await;
    let png = "https://site.test/p%20q.png?v=a%2Fb";
    for (operator, size) in [
        ("256x", (256, 128)),
        ("x30", (60, 30)),
        ("100x100", (100, 50)),
        ("x", (600, 300)),
        ("9999x", (600, 300)),
        ("1x", (1, 1)),
    ] {
        assert_eq!(size_of(proxied(&server, operator, png).await), size, "{operator}");
    }
    assert_eq!(proxied(&server, "96x,webp", png).await.header("content-type"), Some("image/webp"));

    let photo = proxied(&server, "100x", "http:/site.test/moved").await.expect(200);
    let upright = image::load_from_memory(&photo.body).unwrap();
    assert!(
        upright.dimensions() == (100, 200)
            && upright.get_pixel(50, 10)[0] > 200
            && upright.get_pixel(50, 190)[2] > 200
    );
    assert!(!photo.text().contains("SECRET") && photo.header("content-security-policy") == Some("sandbox"));

    // The cache outlives the process.
    let asked = requests.lock().unwrap().len();
    assert_eq!(size_of(proxied(&server.restarted(Config::default()).await, "256x", png).await), (256, 128));
    futures_util::future::join_all((0..8).map(|_| proxied(&server, "77x", png)))
        .await
        .into_iter()
        .for_each(|reply| _ = size_of(reply));
    assert_eq!(requests.lock().unwrap().len(), asked + 1);
}

#[tokio::test]
async fn what_cannot_be_converted_is_passed_through_safely() {
    let mut animated = Vec::new();
    GifEncoder::new(&mut animated)
        .encode_frames([0, 255].map(|red| Frame::new(RgbaImage::from_pixel(40, 40, [red, 0, 0, 255].into()))))
        .unwrap();
    // Its frame header claims 19,000 by 19,000 pixels.
    let mut huge = picture(16, 16, ImageFormat::Jpeg);
    let frame = huge.windows(2).position(|marker| marker == b"\xff\xc0").unwrap();
    huge[frame + 5..frame + 9].copy_from_slice(&[19_000u16.to_be_bytes(); 2].concat());
    let pages = vec![
        ("/animated", typed("image/gif"), animated),
        ("/huge", typed("image/jpeg"), huge),
        ("/cut", typed("image/png"), picture(99, 99, ImageFormat::Png)[..60].to_vec()),
        (
            "/svg",
            typed("image/svg+xml"),
            b"<svg xmlns='http://www.w3.org/2000/svg'><script>alert(1)</script></svg>".into(),
        ),
        ("/lying", typed("image/png"), b"<html><script>alert(1)</script>".into()),
    ];
    let (server, _) = beside_site(Config::default(), pages.clone()).await;
    for (path, (_, mime), bytes) in pages {
        let reply = proxied(&server, "16x", &format!("https://site.test{path}")).await.expect(200);
        let headers = ["content-type", "content-security-policy", "x-content-type-options"]
            .map(|name| reply.header(name).unwrap());
        assert!(reply.body == bytes && headers == [mime, "sandbox", "nosniff"], "{path}");
    }
}

#[tokio::test]
async fn a_failure_names_its_cause_and_is_never_a_5xx() {
    let pages = vec![
        ("/page", typed("text/html"), b"BM <html>".into()),
        ("/large", typed("image/png"), vec![0; 33 << 20]),
        ("/away", ("location", "ftp://site.test/"), Vec::new()),
    ];
    let (server, _) = beside_site(Config::default(), pages).await;
    for (operator, url, status, cause) in [
        ("big", "https://site.test/page", 400, "operator"),
        ("-1x", "https://site.test/page", 400, "operator"),
        ("x", "file:///a.png", 400, "http or https"),
        ("x", "https://site.test/page", 400, "no picture"),
        ("x", "https://site.test/missing", 404, "404"),
        ("x", "https://site.test/broken", 400, "503"),
        ("x", "https://site.test/large", 413, "more than"),
        ("x", "https://site.test/away", 403, "only public"),
        ("x", "https://other.test/a.png", 400, "offline"),
    ] {
        proxied(&server, operator, url).await.expect_error(status, cause);
    }
}

#[tokio::test]
async fn an_own_file_is_read_directly_and_leaves_the_cache_with_its_deletion() {
    let server = Server::start().await;
    let alice = server.user().await;
    let file = alice.upload("image/png", &picture(600, 300, ImageFormat::Png)).await;
    let by_hash = format!("https://{DOMAIN}/api/v2/resolve?uri={}", encode(file["ccfs"].as_str().unwrap()));
    let urls = [file["url"].as_str().unwrap(), &by_hash];
    for url in urls {
        assert_eq!(size_of(proxied(&server, "256x", url).await), (256, 128));
    }
    alice
        .send("DELETE", &format!("/api/v2/storage/file/{}", file["id"].as_str().unwrap()), Value::Null)
        .await
        .expect(200);
    for url in urls {
        proxied(&server, "256x", url).await.expect(404);
    }
}

#[tokio::test]
async fn the_cache_stays_within_its_size() {
    let config = Config { media_cache_bytes: 20_000, ..Config::default() };
    let (server, _) =
        beside_site(config, vec![("/a", typed("image/png"), picture(64, 64, ImageFormat::Png))]).await;
    for width in 1..30 {
        proxied(&server, &format!("{width}x"), "https://site.test/a").await.expect(200);
    }
    assert_eq!(sizes_below(&server.folder.path().join("cache")).len(), 4);
}

#[tokio::test]
async fn large_pictures_take_turns_for_memory() {
    let targets = Vec::from_iter((0..8).map(|number| format!("/{number}")));
    let pages = targets.iter().map(|target| (&**target, typed("image/avif"), vec![0; 20 << 20]));
    let (server, _) = beside_site(Config::default(), pages.collect()).await;
    let status =
        async |target: &String| proxied(&server, "x", &format!("https://site.test{target}")).await.status;
    assert_eq!(futures_util::future::join_all(targets.iter().map(status)).await, [200; 8]);
}
