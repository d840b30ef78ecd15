//! A PDF page in shades of grey, and what can be told from its pixels.

/// Shades that differ by less than this look the same.
const CONTRAST: u8 = 24;
/// A straight edge this many points long is a rule or a border.
const RULE_POINTS: f32 = 18.0;
/// Drawn things are gathered on a grid of squares with this many pixels a side.
const SQUARE: usize = 4;

/// The right and bottom edges are outside it.
#[derive(Clone, Copy, Debug)]
pub struct PixelBox {
    pub left: usize,
    pub top: usize,
    pub right: usize,
    pub bottom: usize,
}

impl PixelBox {
    /// From its left, top, right and bottom in points, at `scale` pixels to a point.
    pub fn of_points(edges: [f32; 4], scale: f32) -> Self {
        let [left, top, right, bottom] = edges.map(|edge| (edge * scale).round().min(1e5) as usize);
        Self { left, top, right, bottom }
    }

    pub fn width(&self) -> usize {
        self.right.saturating_sub(self.left)
    }

    pub fn height(&self) -> usize {
        self.bottom.saturating_sub(self.top)
    }

    /// Where it lies once a page of this size has been turned by a quarter.
    pub fn turned(self, is_clockwise: bool, image: &PageImage) -> Self {
        let Self { left, top, right, bottom } = self;
        let (across, down) = (|x| image.width.saturating_sub(x), |y| image.height.saturating_sub(y));
        match is_clockwise {
            true => Self { left: down(bottom), top: left, right: down(top), bottom: right },
            false => Self { left: top, top: across(right), right: bottom, bottom: across(left) },
        }
    }

    pub fn middle(&self) -> (usize, usize) {
        ((self.left + self.right) / 2, (self.top + self.bottom) / 2)
    }

    /// Whether the middle of `other` is inside it.
    pub fn contains(&self, other: &Self) -> bool {
        let (x, y) = other.middle();
        (self.left..self.right).contains(&x) && (self.top..self.bottom).contains(&y)
    }
}

pub struct PageImage<'a> {
    pub width: usize,
    pub height: usize,
    pixels: &'a [u8],
}

impl<'a> PageImage<'a> {
    /// Takes one image from the front of `pdftoppm -gray`'s output.
    pub fn take(output: &mut &'a [u8]) -> Option<Self> {
        let mut fields = output.splitn(5, u8::is_ascii_whitespace).skip(1);
        let mut number = || str::from_utf8(fields.next()?).ok()?.parse::<usize>().ok();
        let (width, height, _) = (number()?, number()?, number()?);
        let pixels;
        (pixels, *output) = fields.next()?.split_at_checked(width.checked_mul(height).filter(|&size| size > 0)?)?;
        Some(Self { width, height, pixels })
    }

    fn row(&self, y: usize, area: PixelBox) -> &[u8] {
        let right = area.right.min(self.width);
        self.pixels.get(y * self.width + area.left.min(right)..y * self.width + right).unwrap_or_default()
    }

    fn shades(&self, area: PixelBox) -> impl Iterator<Item = u8> {
        (area.top..area.bottom.min(self.height)).flat_map(move |y| self.row(y, area)).copied()
    }

    /// Whether all of `area` is one shade: white on white, say, or blacked out.
    pub fn is_blank(&self, area: PixelBox) -> bool {
        let first = self.shades(area).next().unwrap_or(0);
        area.width().min(area.height()) > 2 && self.shades(area).all(|shade| shade.abs_diff(first) < CONTRAST / 2)
    }

    /// Whether an unbroken line runs through the middle of a word, across the gaps between its letters too.
    pub fn has_line_through(&self, area: PixelBox) -> bool {
        let (height, background) = (area.height(), commonest(self.shades(area)));
        if height < 12 || area.width() * 2 < height {
            return false;
        }
        let ink = |shade: &u8| u32::from(shade.abs_diff(background));
        let is_clear = |shade: &u8| ink(shade) < CONTRAST.into();
        let (reach, inner) = (2 + height / 12, PixelBox { left: area.left + 1, right: area.right - 1, ..area });
        (area.top + height * 2 / 5..=area.top + height * 13 / 20).any(|y| {
            let (line, above, below) = (self.row(y, inner), self.row(y - reach, inner), self.row(y + reach, inner));
            let gaps = line
                .iter()
                .zip(above.iter().zip(below))
                .filter(|(_, (above, below))| is_clear(above) && is_clear(below));
            let in_gaps: Vec<_> = gaps.map(|(shade, _)| ink(shade)).collect();
            // The bars of letters that touch, as in 444, fade where they meet. A line does not.
            let (faintest, strongest) = (line.iter().map(ink).min().unwrap_or(0), in_gaps.iter().max().unwrap_or(&0));
            in_gaps.len() >= 2 && faintest > 2 * u32::from(CONTRAST) && faintest * 10 >= strongest * 9
        })
    }

    /// Where something is drawn that is neither one of `words` nor a rule, a border or the shading behind words.
    pub fn drawings(&self, words: &[PixelBox], scale: f32) -> Vec<PixelBox> {
        let (width, height) = (self.width, self.height);
        let mut edges = vec![false; width * height];
        for (index, edge) in edges.iter_mut().enumerate().take(width * (height - 1)) {
            let differs = |other: usize| self.pixels[index].abs_diff(self.pixels[other]) > CONTRAST;
            *edge = differs(index + width) || (index + 1) % width != 0 && differs(index + 1);
        }
        let (mut detail, rule) = (edges.clone(), (RULE_POINTS * scale) as usize);
        (0..height).for_each(|y| erase_runs(&edges, &mut detail, y * width, 1, width, rule));
        (0..width).for_each(|x| erase_runs(&edges, &mut detail, x, width, height, rule));
        for word in words {
            // Accents and slanted letters reach out of their box.
            let margin = 2 + word.height().min(word.width()) / 8;
            let right = (word.right + margin).min(width);
            for y in word.top.saturating_sub(margin)..(word.bottom + margin).min(height) {
                detail[y * width..][word.left.saturating_sub(margin).min(right)..right].fill(false);
            }
        }

        let (columns, rows) = (width.div_ceil(SQUARE), height.div_ceil(SQUARE));
        let paper = commonest(self.pixels.iter().step_by(7).copied());
        let (mut detailed, mut filled) = (vec![false; columns * rows], vec![true; columns * rows]);
        for y in 0..height {
            for x in 0..width {
                let (pixel, square) = (y * width + x, y / SQUARE * columns + x / SQUARE);
                detailed[square] |= detail[pixel];
                filled[square] &= self.pixels[pixel].abs_diff(paper) > CONTRAST;
            }
        }
        // A chart's bar or a flat picture has only straight edges.
        let holds_no_word = |area: &PixelBox| !words.iter().any(|word| area.contains(word) || word.contains(area));
        let flat =
            connected(filled, columns).into_iter().filter(|area| area.height() > 2 * SQUARE).filter(holds_no_word);
        connected(detailed, columns).into_iter().chain(flat).collect()
    }
}

fn commonest(shades: impl Iterator<Item = u8>) -> u8 {
    let mut counts = [0u32; 256];
    shades.for_each(|shade| counts[usize::from(shade)] += 1);
    (0..=u8::MAX).max_by_key(|&shade| counts[usize::from(shade)]).unwrap_or(u8::MAX)
}

/// Clears in `detail` each run of at least `least` edges along one row or column.
fn erase_runs(edges: &[bool], detail: &mut [bool], start: usize, step: usize, length: usize, least: usize) {
    let mut run = 0;
    for index in 0..=length {
        if index < length && edges[start + index * step] {
            run += 1;
            continue;
        }
        if run >= least {
            (index - run..index).for_each(|index| detail[start + index * step] = false);
        }
        run = 0;
    }
}

/// The bounds, in pixels, of each group of set squares that touch.
fn connected(mut squares: Vec<bool>, columns: usize) -> Vec<PixelBox> {
    let (rows, mut groups) = (squares.len() / columns, Vec::new());
    for start in 0..squares.len() {
        if !std::mem::take(&mut squares[start]) {
            continue;
        }
        let mut stack = vec![(start % columns, start / columns)];
        let mut area = PixelBox { left: usize::MAX, top: usize::MAX, right: 0, bottom: 0 };
        while let Some((x, y)) = stack.pop() {
            (area.left, area.top) = (area.left.min(x * SQUARE), area.top.min(y * SQUARE));
            (area.right, area.bottom) = (area.right.max((x + 1) * SQUARE), area.bottom.max((y + 1) * SQUARE));
            for y in y.saturating_sub(1)..(y + 2).min(rows) {
                let set = (x.saturating_sub(1)..(x + 2).min(columns))
                    .filter(|x| std::mem::take(&mut squares[y * columns + x]));
                stack.extend(set.map(|x| (x, y)));
            }
        }
        groups.push(area);
    }
    groups
}
