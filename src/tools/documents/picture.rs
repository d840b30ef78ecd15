//! Any picture as a PNG or JPEG that every provider accepts.

use std::io::Cursor;

use image::codecs::jpeg::JpegEncoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, ImageResult, Rgba, RgbaImage, imageops};

use super::Unreadable;
use super::converter::damaged;

const MAX_SIDE: u32 = 2000;
pub const MAX_BYTES: usize = 3_500_000;
/// More than any camera produces. A small file can declare far more, to exhaust memory.
const MAX_PIXELS: u64 = 120_000_000;

#[derive(Debug)]
pub struct ModelImage {
    pub bytes: Vec<u8>,
    pub media_type: &'static str,
    pub width: u32,
    pub height: u32,
    /// For a page of a PDF, its number and the number of pages.
    pub page: Option<(u32, u32)>,
}

impl ModelImage {
    /// Describes bytes that are already fit for a model, from their header.
    pub(super) fn new(bytes: Vec<u8>) -> Result<Self, Unreadable> {
        let format = image::guess_format(&bytes).map_err(explain)?;
        let (width, height) =
            ImageReader::with_format(Cursor::new(&bytes), format).into_dimensions().map_err(explain)?;
        Ok(Self { bytes, media_type: format.to_mime_type(), width, height, page: None })
    }
}

/// Makes a picture fit for a model, in this process: it blocks, and may take half a gigabyte.
/// One that already fits is decoded all the same, since a provider that refuses it would refuse every later request.
pub fn fit(bytes: Vec<u8>) -> Result<ModelImage, Unreadable> {
    let format = image::guess_format(&bytes).map_err(explain)?;
    let mut decoder = ImageReader::with_format(Cursor::new(&bytes), format).into_decoder().map_err(explain)?;
    let (width, height) = decoder.dimensions();
    if u64::from(width) * u64::from(height) > MAX_PIXELS || decoder.total_bytes() > 4 * MAX_PIXELS {
        let most = MAX_PIXELS / 1_000_000;
        return Err(Unreadable(format!(
            "The picture is too large: {width} by {height} pixels, over {most} megapixels."
        )));
    }
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let mut image = DynamicImage::from_decoder(decoder).map_err(explain)?;

    // Our JPEG decoder accepts damaged files that a provider would reject, so only a PNG is passed on unchanged.
    let oversize = width.max(height) > MAX_SIDE;
    if format == ImageFormat::Png && !oversize && bytes.len() <= MAX_BYTES && orientation == Orientation::NoTransforms {
        return ModelImage::new(bytes);
    }
    if oversize {
        image = image.thumbnail(MAX_SIDE, MAX_SIDE);
    }
    image.apply_orientation(orientation);
    ModelImage::new(encode(&image, format != ImageFormat::Jpeg).map_err(explain)?)
}

/// PNG if `lossless` and small enough, or else JPEG at the best quality that fits.
fn encode(image: &DynamicImage, lossless: bool) -> ImageResult<Vec<u8>> {
    let mut bytes = Vec::new();
    if lossless {
        let eight_bit: DynamicImage = if image.has_alpha() { image.to_rgba8().into() } else { image.to_rgb8().into() };
        eight_bit.write_to(Cursor::new(&mut bytes), ImageFormat::Png)?;
        if bytes.len() <= MAX_BYTES {
            return Ok(bytes);
        }
    }
    let opaque = if image.has_alpha() {
        let mut background = RgbaImage::from_pixel(image.width(), image.height(), Rgba([255; 4]));
        imageops::overlay(&mut background, image, 0, 0);
        DynamicImage::from(background).into_rgb8()
    } else {
        image.to_rgb8()
    };
    // Even pure noise fits at the last of these.
    for quality in [90, 70, 30] {
        bytes.clear();
        opaque.write_with_encoder(JpegEncoder::new_with_quality(&mut bytes, quality))?;
        if bytes.len() <= MAX_BYTES {
            break;
        }
    }
    Ok(bytes)
}

fn explain(error: ImageError) -> Unreadable {
    match error {
        ImageError::Limits(_) => Unreadable("The picture is too large once decoded.".into()),
        error => damaged(error),
    }
}
