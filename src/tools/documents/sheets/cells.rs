//! A cell as a person sees it and as a program would use it. Dates are written the same way in every locale.

use std::sync::LazyLock;

use calamine::{Data, ExcelDateTime, ExcelDateTimeType};
use jiff::SignedDuration;
use regex::Regex;
use serde_json::Value;
use ssfmt::{FormatOptions, NumberFormat};

use crate::tools::documents::nodes::{self, RunFormat, note};
use crate::view::{self, Node};

#[derive(Clone, Debug, Default)]
pub struct SheetCell {
    /// As shown, with its marks.
    pub text: String,
    /// As stored, for JSON rows.
    pub value: Value,
    /// Whether `text` holds something that `value` lacks, such as a currency or a comment.
    pub text_says_more: bool,
}

impl SheetCell {
    pub fn string(text: String) -> Self {
        Self { value: text.clone().into(), text, text_says_more: false }
    }

    pub fn boolean(value: bool) -> Self {
        Self { text: value.to_string().to_uppercase(), value: value.into(), text_says_more: false }
    }

    /// Text in runs, of which some may be struck or raised.
    pub fn rich(runs: &[Node], plain: String) -> Self {
        if runs.iter().all(|run| matches!(run, Node::Text(_))) {
            return Self::string(runs.iter().filter_map(as_text).collect());
        }
        let text = view::render(runs);
        let is_link = |run: &Node| matches!(run, Node::Text(_) | Node::Control(_));
        // Without its marks, `10^{6}` would be another number.
        if runs.iter().all(is_link) {
            Self { text, value: plain.into(), text_says_more: true }
        } else {
            Self::string(text)
        }
    }

    /// A number that its format shows as `shown`. The stored number is added if the format hides some of it.
    pub fn number(number: f64, shown: &str) -> Self {
        let exact = general(number);
        let value = exact.parse().map_or(Value::Null, Value::Number);
        let shown = shown.split_whitespace().collect::<Vec<_>>().join(" ");
        if shown.is_empty() || shown == exact {
            return Self { text: exact, value, text_says_more: false };
        }
        let digits = |text: &str| text.chars().filter(char::is_ascii_digit).collect::<String>();
        let has_digits = digits(&shown).contains(digits(&exact).trim_matches('0'));
        let has_sign = number >= 0.0 || shown.contains(['-', '−', '(', '▲', '△']);
        let is_bare = shown.chars().all(|c| c.is_ascii_digit() || matches!(c, ',' | '.' | '-'));
        // A format can scale by thousands, and then a round number keeps all of its digits.
        let is_scaled = number.abs() >= 10f64.powi(digits(&shown).len() as i32)
            || is_bare && shown.replace(',', "").parse().is_ok_and(|it: f64| it.abs() * 100.0 < number.abs());
        if !has_digits || !has_sign || is_scaled {
            Self { text: format!("{shown} {{exactly {exact}}}"), value, text_says_more: !is_bare }
        } else if has_leading_zero(&shown) {
            Self::string(shown)
        } else {
            Self { text: shown, value, text_says_more: !is_bare }
        }
    }

    /// Whether it is something like a postal code or an account number.
    pub fn is_code(&self) -> bool {
        self.value.as_str().is_some_and(|text| has_leading_zero(text) && text.bytes().all(|byte| byte.is_ascii_digit()))
    }

    pub fn iso_date(date: &str) -> Self {
        Self::string(date.trim_end_matches("T00:00:00").replacen('T', " ", 1))
    }

    pub fn iso_duration(duration: &str) -> Self {
        Self::string(duration.parse().map_or(duration.into(), |span: SignedDuration| clock(span.as_secs_f64())))
    }

    /// Replaces the text with what `mark` makes of it.
    pub fn mark(&mut self, mark: impl FnOnce(String) -> String) {
        self.text = mark(std::mem::take(&mut self.text));
        self.text_says_more = true;
    }

    pub fn append(&mut self, note: Node) {
        self.mark(|text| format!("{text} {}", view::render(&[note])).trim_start().into());
    }

    pub fn hide(&mut self) {
        self.mark(|text| format!("{{hidden: {text}}}"));
    }

    /// Applies the font of the whole cell.
    pub fn with_font(mut self, font: &RunFormat) -> Self {
        if *font != RunFormat::default() && !self.text.is_empty() {
            self.mark(|text| view::render(&[font.apply(&text)]));
        }
        self
    }
}

fn has_leading_zero(text: &str) -> bool {
    matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..])
}

fn as_text(node: &Node) -> Option<&str> {
    if let Node::Text(text) = node { Some(text) } else { None }
}

/// A number format of Excel.
#[derive(Clone, Default)]
pub enum CellFormat {
    #[default]
    General,
    Number(NumberFormat),
    Date {
        is_1904: bool,
    },
    Duration,
    /// `;;;`, which shows nothing.
    Hidden,
    /// One that cannot be applied, and so is quoted.
    Unknown(String),
}

impl CellFormat {
    pub fn parse(code: &str, is_1904: bool) -> Self {
        let lower = code.trim().to_lowercase();
        // The library drops a currency in brackets from a section without digits, such as `[$€-2] General`.
        static CURRENCY: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\[\$([^-\]]+)[^\]]*\]").expect("a valid pattern"));
        match NumberFormat::parse(&CURRENCY.replace_all(code, "\"$1\"")) {
            _ if matches!(lower.as_str(), "" | "general" | "@") => Self::General,
            _ if lower.chars().all(|c| c == ';') => Self::Hidden,
            _ if ["[h]", "[hh]", "[m]", "[mm]", "[s]", "[ss]"].iter().any(|unit| lower.contains(unit)) => {
                Self::Duration
            }
            Ok(format) if format.is_date_format() => Self::Date { is_1904 },
            Ok(format) => Self::Number(format),
            Err(_) => Self::Unknown(code.into()),
        }
    }

    /// A format that files name only by number (ECMA-376, 18.8.30).
    pub fn built_in(id: u32, is_1904: bool) -> Self {
        let code = match id {
            // These take their currency sign from the reader's computer.
            5 | 6 | 42 => "#,##0\" (local currency)\"",
            7 | 8 | 44 => "#,##0.00\" (local currency)\"",
            41 => "#,##0",
            43 => "#,##0.00",
            27..=36 | 50..=58 | 71..=81 => "yyyy-mm-dd",
            _ => ssfmt::format_code_from_id(id).unwrap_or_default(),
        };
        Self::parse(code, is_1904)
    }

    pub fn cell(&self, number: f64) -> SheetCell {
        let mut cell = match self {
            Self::Number(format) => SheetCell::number(number, &format.format(number, &FormatOptions::default())),
            Self::Date { is_1904 } => {
                SheetCell::string(moment(ExcelDateTime::new(number, ExcelDateTimeType::DateTime, *is_1904)))
            }
            Self::Duration => SheetCell::string(clock(number * 86_400.0)),
            _ => SheetCell::number(number, ""),
        };
        if let Self::Unknown(code) = self {
            cell.append(note("format", vec![nodes::text(code)]));
        }
        self.hiding(cell)
    }

    /// A format can add to text too, as `"SKU-"@` does.
    pub fn text_cell(&self, mut cell: SheetCell) -> SheetCell {
        if let Self::Number(format) = self
            && let Some(section) = format.sections().iter().find(|section| section.has_text_placeholder())
        {
            // The library applies only a fourth section to text.
            let format = NumberFormat::from_sections(vec![section.clone(); 4]);
            let shown = format.format_text(&cell.text, &FormatOptions::default());
            if shown.trim() != cell.text.trim() && !cell.text.is_empty() {
                cell.mark(|_| shown.trim().into());
            }
        }
        self.hiding(cell)
    }

    fn hiding(&self, mut cell: SheetCell) -> SheetCell {
        if matches!(self, Self::Hidden) && !cell.text.is_empty() {
            cell.hide();
        }
        cell
    }

    /// A value as calamine reads it.
    pub fn cell_of(&self, value: &Data) -> SheetCell {
        match value {
            Data::Empty => SheetCell::default(),
            Data::String(text) => self.text_cell(SheetCell::string(text.clone())),
            Data::Int(number) => self.cell(*number as f64),
            Data::Float(number) => self.cell(*number),
            Data::Bool(value) => SheetCell::boolean(*value),
            Data::Error(error) => SheetCell::string(error.to_string()),
            Data::DateTime(value) => SheetCell::string(moment(*value)),
            Data::DateTimeIso(date) => SheetCell::iso_date(date),
            Data::DurationIso(duration) => SheetCell::iso_duration(duration),
        }
    }
}

/// Spreadsheets show 15 digits, which hides the error in sums such as 0.1 + 0.2. Whole numbers are exact.
fn general(number: f64) -> String {
    let shown = if number.fract() == 0.0 { number } else { format!("{number:.14e}").parse().unwrap_or(number) };
    if shown == 0.0 || (1e-9..1e21).contains(&shown.abs()) { shown.to_string() } else { format!("{shown:e}") }
}

fn moment(moment: ExcelDateTime) -> String {
    /// The day after 9999-12-31.
    const END_OF_DATES: f64 = 2_958_466.0;

    let days = moment.as_f64();
    if moment.is_duration() || (0.0..1.0).contains(&days) {
        return clock(days * 86_400.0);
    }
    if !(1.0..END_OF_DATES).contains(&days) {
        return general(days);
    }
    let (year, month, day, hour, minute, second, milli) = moment.to_ymd_hms_milli();
    let seconds = f64::from(hour) * 3600.0 + f64::from(minute) * 60.0 + f64::from(second) + f64::from(milli) / 1000.0;
    let date = format!("{year:04}-{month:02}-{day:02}");
    if seconds == 0.0 { date } else { format!("{date} {}", clock(seconds)) }
}

/// A time of day or a duration, whose hours may pass 24.
fn clock(seconds: f64) -> String {
    let (sign, millis) = (if seconds < 0.0 { "-" } else { "" }, (seconds.abs() * 1000.0).round() as u64);
    let whole = format!("{sign}{:02}:{:02}:{:02}", millis / 3_600_000, millis / 60_000 % 60, millis / 1000 % 60);
    if millis % 1000 == 0 { whole } else { format!("{whole}.{:03}", millis % 1000) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_number_reads_as_it_is_shown_and_loses_no_digits() {
        let cases = [
            (0.5, "0%", "50%"),
            (1200.0, "#,##0\\ \"€\"", "1,200 €"),
            (1200.0, "#,##0\\ [$€-407]", "1,200 €"),
            (1200.0, "[$¥-411]#,##0", "¥1,200"),
            (1200.0, "\"¥\"#,##0;[Red]\"¥\"\\-#,##0", "¥1,200"),
            (2134.0, "00000", "02134"),
            (5_551_234_567.0, "(000) 000-0000", "(555) 123-4567"),
            (-5.0, "_($* #,##0.00_);_($* (#,##0.00);_($* \"-\"??_);_(@_)", "$(5.00)"),
            (1234.567, "#,##0", "1,235 {exactly 1234.567}"),
            (5_000_000.0, "0,,", "5 {exactly 5000000}"),
            (1_200_000.0, "#,##0,\" €\"", "1,200 € {exactly 1200000}"),
            (5.0, "[$€-2] General", "€ {exactly 5}"),
            (-5.0, "0;[Red]0", "5 {exactly -5}"),
            (1.0, "\"Yes\";;\"No\"", "Yes {exactly 1}"),
            (7.0, ";;;", "{hidden: 7}"),
            (0.1 + 0.2, "General", "0.3"),
            (45_351.0, "d/m/yy", "2024-02-29"),
            (1.5, "[h]:mm", "36:00:00"),
        ];
        for (number, code, shown) in cases {
            assert_eq!(CellFormat::parse(code, false).cell(number).text, shown, "{code}");
        }
    }

    #[test]
    fn a_code_stays_text_and_an_amount_stays_a_number() {
        let value = |number, code| CellFormat::parse(code, false).cell(number).value;
        assert_eq!(
            [value(2134.0, "00000"), value(0.5, "0%"), value(3.0, "0.00")],
            [json!("02134"), json!(0.5), json!(3)]
        );
    }
}
