//! How two screenshots of a page differ.

use image::{ImageFormat, ImageResult, RgbImage};

use crate::browser::Tile;

/// Anti-aliasing differs by less than this between two loads of one page.
const TOLERANCE: u8 = 8;

/// The share of pixels that differ between two screenshots, each given as PNG parts from top to bottom. An area that
/// only one of them has counts as changed. Call it on a blocking thread.
pub fn difference(before: &[Tile], after: &[Tile]) -> ImageResult<f64> {
    let (mut changed, mut all) = (0.0, 0.0);
    for part in 0..before.len().max(after.len()) {
        let pair = [before.get(part), after.get(part)];
        let Some(either) = pair[0].or(pair[1]) else { break };
        if matches!(pair, [Some(one), Some(other)] if one.bytes == other.bytes) {
            all += either.area.width * either.area.height * either.scale.powi(2);
            continue;
        }
        let (one, other) = (decode(pair[0])?, decode(pair[1])?);
        let (width, height) = (one.width().max(other.width()) as usize, one.height().max(other.height()));
        all += width as f64 * f64::from(height);
        changed += (0..height).map(|y| width - alike(row(&one, y), row(&other, y))).sum::<usize>() as f64;
    }
    Ok(changed / f64::max(all, 1.0))
}

fn decode(picture: Option<&Tile>) -> ImageResult<RgbImage> {
    let Some(picture) = picture else { return Ok(RgbImage::default()) };
    Ok(image::load_from_memory_with_format(&picture.bytes, ImageFormat::Png)?.into_rgb8())
}

fn row(image: &RgbImage, y: u32) -> &[u8] {
    let length = image.width() as usize * 3;
    image.as_raw().get(y as usize * length..(y as usize + 1) * length).unwrap_or_default()
}

/// How many pixels look the same in both rows.
fn alike(one: &[u8], other: &[u8]) -> usize {
    if one == other {
        return one.len() / 3;
    }
    let is_alike = |(a, b): &(&[u8], &[u8])| a.iter().zip(*b).all(|(a, b)| a.abs_diff(*b) <= TOLERANCE);
    one.chunks_exact(3).zip(other.chunks_exact(3)).filter(is_alike).count()
}
