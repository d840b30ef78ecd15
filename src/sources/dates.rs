//! Dates and times of day, in figures or with the month's name.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::key::{Found, Key, Kind};
use super::tokens::{Class, Tokens};

const MONTH_NAMES: [&str; 23] = [
    "january february march april may june july august september october november december",
    "januar februar märz april mai juni juli august september oktober november dezember",
    "jänner feber mrz apr mai jun jul aug sep okt nov desember",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
    "januari februari maart april mei juni juli augustus september oktober november december",
    "jan feb mrt apr maj jun jul augusti sep okt nov dec",
    "januari februari maret april mei juni juli agustus september oktober november desember",
    "januar februar marts april maj juni juli august september oktober november december",
    "stycznia lutego marca kwietnia maja czerwca lipca sierpnia września października listopada grudnia",
    "января февраля марта апреля мая июня июля августа сентября октября ноября декабря",
    "ocak şubat mart nisan mayıs haziran temmuz ağustos eylül ekim kasım aralık",
    "январь февраль март апрель май июнь июль август сентябрь октябрь ноябрь декабрь",
    "січня лютого березня квітня травня червня липня серпня вересня жовтня листопада грудня",
    "ledna února března dubna května června července srpna září října listopadu prosince",
    "ianuarie februarie martie aprilie mai iunie iulie august septembrie octombrie noiembrie decembrie",
    "január február március április május június július augusztus szeptember október november december",
    "tammikuuta helmikuuta maaliskuuta huhtikuuta toukokuuta kesäkuuta heinäkuuta elokuuta syyskuuta lokakuuta \
     marraskuuta joulukuuta",
    "ιανουαρίου φεβρουαρίου μαρτίου απριλίου μαΐου ιουνίου ιουλίου αυγούστου σεπτεμβρίου οκτωβρίου νοεμβρίου δεκεμβρίου",
    "يناير فبراير مارس أبريل مايو يونيو يوليو أغسطس سبتمبر أكتوبر نوفمبر ديسمبر",
    "जनवरी फ़रवरी मार्च अप्रैल मई जून जुलाई अगस्त सितंबर अक्टूबर नवंबर दिसंबर",
];
/// What may stand between a day, its month and its year.
const FILLERS: [&str; 9] = ["st", "nd", "rd", "th", "er", "o", "of", "de", "del"];

/// Every name and every abbreviation of three letters or more, with 0 for one that two months of a language share.
/// Between languages, the earlier wins.
static MONTHS: LazyLock<HashMap<String, u32>> = LazyLock::new(|| {
    let mut all = HashMap::new();
    for names in MONTH_NAMES.map(Tokens::of).iter().rev() {
        let mut months = HashMap::new();
        for (name, month) in (0..12).map(|at| (names.text(at), at as u32 + 1)) {
            for end in name.char_indices().skip(3).map(|(at, _)| at).chain([name.len()]) {
                let known = months.entry(name[..end].to_owned()).or_insert(month);
                *known = if *known == month { month } else { 0 };
            }
        }
        all.extend(months);
    }
    all
});

/// The marks that follow a year, a month and a day in Chinese, Japanese and Korean.
static UNITS: LazyLock<Tokens> = LazyLock::new(|| Tokens::of("年 月 日 년 월 일"));

/// A day of 0 stands for the whole month.
#[derive(Clone, Copy)]
pub struct Date {
    year: u32,
    month: u32,
    day: u32,
}

impl Date {
    pub fn key(self) -> Key {
        let kind = if self.day == 0 { Kind::Month } else { Kind::Date };
        Key::new(kind).with((self.year * 10_000 + self.month * 100 + self.day).into())
    }

    pub fn key_at(self, seconds: u32) -> Key {
        self.key().with(Kind::Moment as u64).with(seconds.into())
    }
}

pub fn time_key(seconds: u32) -> Key {
    Key::new(Kind::Time).with(seconds.into())
}

/// The one or two dates that some tokens can mean, and the token after them.
pub struct Reading {
    dates: [Option<Date>; 2],
    pub end: usize,
}

impl Reading {
    fn new(dates: [Option<Date>; 2], end: usize) -> Option<Self> {
        let dates = dates.map(|date| date.filter(|date| (1..=12).contains(&date.month) && date.day <= 31));
        dates.iter().any(Option::is_some).then_some(Self { dates, end })
    }

    pub fn dates(&self) -> impl Iterator<Item = Date> {
        self.dates.into_iter().flatten()
    }
}

pub struct Dates<'t> {
    tokens: &'t Tokens,
    /// Whether this text has a date that can only be read day first, and one that can only be read month first.
    orders: (bool, bool),
}

impl<'t> Dates<'t> {
    pub fn new(tokens: &'t Tokens) -> Self {
        let mut dates = Self { tokens, orders: (false, false) };
        for at in (0..tokens.all.len()).filter(|at| tokens.follows_digits(at + 1) && !tokens.gap(at + 1).is('.')) {
            if let Some((first, second, _)) = dates.year_last(at) {
                dates.orders.0 |= (13..=31).contains(&first) && second <= 12;
                dates.orders.1 |= (13..=31).contains(&second) && first <= 12;
            }
        }
        dates
    }

    /// Reads what starts at the token `at`. Of what is surely a date, returns its year and the token after it.
    pub fn read(&self, at: usize, found: &mut impl Found) -> Option<(u32, usize)> {
        if !self.tokens.is(at, Class::Digits) && !(1..=2).any(|ahead| self.tokens.is(at + ahead, Class::Digits)) {
            return None;
        }
        if let Some((seconds, end)) = self.time(at) {
            found(time_key(seconds), at..end);
            // As in "2:30 PM on March 9, 2027".
            let line = |at: usize| self.tokens.all.get(at).map(|token| token.line);
            if let Some(reading) =
                (end..end + 3).take_while(|next| line(*next) == line(at)).find_map(|next| self.date(next))
            {
                reading.dates().for_each(|date| found(date.key_at(seconds), at..reading.end));
            }
        }
        let reading = self.date(at)?;
        let time = self.time_after(reading.end);
        for date in reading.dates() {
            found(date.key(), at..reading.end);
            if date.day > 0 {
                found(Date { day: 0, ..date }.key(), at..reading.end);
            }
            if let Some((seconds, end)) = time {
                found(date.key_at(seconds), at..end);
            }
        }
        let has_full_year = self.year(at).or(self.year(reading.end - 1)).is_some();
        reading.dates().next().filter(|date| date.day > 0 && has_full_year).map(|date| (date.year, reading.end))
    }

    pub fn date(&self, at: usize) -> Option<Reading> {
        if self.tokens.is(at, Class::Digits) {
            let is_inside = self.tokens.follows_digits(at) && self.tokens.gap(at).is('.');
            let read = || self.year_first(at).or_else(|| self.in_figures(at)).or_else(|| self.day_first(at));
            if is_inside { None } else { read() }
        } else {
            self.month_first(at)
        }
    }

    #[inline]
    fn number(&self, at: usize, digits: std::ops::RangeInclusive<usize>) -> Option<u32> {
        let text = self.tokens.is(at, Class::Digits).then(|| self.tokens.text(at))?;
        digits.contains(&text.len()).then(|| text.bytes().fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0')))
    }

    fn day(&self, at: usize) -> Option<u32> {
        self.number(at, 1..=2).filter(|day| *day > 0)
    }

    fn year(&self, at: usize) -> Option<u32> {
        self.number(at, 4..=4)
    }

    /// Two digits are read as POSIX does.
    fn any_year(&self, at: usize) -> Option<u32> {
        self.year(at).or(self.number(at, 2..=2).map(|year| year + if year < 69 { 2000 } else { 1900 }))
    }

    fn month(&self, at: usize) -> Option<u32> {
        self.tokens.is(at, Class::Letters).then(|| MONTHS.get(self.tokens.text(at)).copied())?
    }

    /// Whether the same dash, slash or point follows each of two runs of digits.
    fn is_triple(&self, at: usize) -> bool {
        let (first, second) = (self.tokens.gap(at + 1), self.tokens.gap(at + 2));
        matches!(first.first, '-' | '/' | '.') && first.first == second.first && first.len <= 2 && second.len <= 2
    }

    fn year_first(&self, at: usize) -> Option<Reading> {
        let one = |year, month, day, end| Reading::new([Some(Date { year, month, day }), None], end);
        if let Some(packed) = self.number(at, 8..=8).filter(|packed| packed % 100 > 0) {
            return one(packed / 10_000, packed / 100 % 100, packed % 100, at + 1);
        }
        let year = self.year(at)?;
        let is_unit = |at, unit| [unit, unit + 3].iter().any(|unit| UNITS.text(*unit) == self.tokens.text(at));
        if is_unit(at + 1, 0) && is_unit(at + 3, 1) {
            let day = self.day(at + 4).filter(|_| is_unit(at + 5, 2));
            return one(year, self.day(at + 2)?, day.unwrap_or(0), at + if day.is_some() { 6 } else { 4 });
        }
        // As in "2027. március 9.", unless the day has a year of its own.
        let (before, after) = (self.tokens.gap(at + 1), self.tokens.gap(at + 2));
        let has_point = before.first == '.' && before.len <= 2 && after.is_tight();
        let is_named = || has_point && self.month(at + 1).is_some() && self.year(at + 3).is_none();
        match self.day(at + 2).filter(|_| self.is_triple(at) || is_named()) {
            Some(day) => one(year, self.day(at + 1).or_else(|| self.month(at + 1))?, day, at + 3),
            None => one(year, self.number(at + 1, 2..=2).filter(|_| self.tokens.gap(at + 1).is('-'))?, 0, at + 2),
        }
    }

    fn year_last(&self, at: usize) -> Option<(u32, u32, u32)> {
        let parts = (self.day(at)?, self.day(at + 1)?, self.any_year(at + 2)?);
        let goes_on = |at| self.tokens.follows_digits(at) && "-/.".chars().any(|mark| self.tokens.gap(at).is(mark));
        let is_alone = self.year(at + 2).is_some() || !goes_on(at) && !goes_on(at + 3);
        (self.is_triple(at) && is_alone).then_some(parts)
    }

    fn in_figures(&self, at: usize) -> Option<Reading> {
        let (first, second, year) = self.year_last(at)?;
        let has_points = self.tokens.gap(at + 1).first == '.';
        let is_day_first = has_points || self.orders != (false, true);
        let is_month_first = second > 12 || !has_points && self.orders != (true, false);
        let day_first = is_day_first.then_some(Date { year, month: second, day: first });
        Reading::new([day_first, is_month_first.then_some(Date { year, month: first, day: second })], at + 3)
    }

    /// The first token from `at` on that is no filler, if nothing wider than a comma and a space comes before it.
    fn skip_fillers(&self, at: usize) -> Option<usize> {
        let mut near = (at..at + 3).take_while(|at| self.tokens.gap(*at).len <= 2);
        near.find(|at| !FILLERS.contains(&self.tokens.text(*at)))
    }

    /// A day, or the two ends of a range of days, and the token after.
    fn days(&self, at: usize) -> Option<([Option<u32>; 2], usize)> {
        let (first, gap) = (self.day(at)?, self.tokens.gap(at + 1));
        let last = self.day(at + 1).filter(|_| gap.last == '-' && gap.len <= 2);
        Some(([Some(first), last], self.skip_fillers(at + 1 + usize::from(last.is_some()))?))
    }

    fn day_first(&self, at: usize) -> Option<Reading> {
        let (days, name) = self.days(at)?;
        let last = self.skip_fillers(name + 1)?;
        let year = if self.is_triple(at) { self.any_year(last) } else { self.year(last) }?;
        let month = self.month(name)?;
        Reading::new(days.map(|day| Some(Date { year, month, day: day? })), last + 1)
    }

    fn month_first(&self, at: usize) -> Option<Reading> {
        let next = self.skip_fillers(at + 1).filter(|next| self.tokens.is(*next, Class::Digits))?;
        let (days, last) = self.days(next).unwrap_or(([Some(0), None], next));
        let (year, month) = (self.year(last)?, self.month(at)?);
        Reading::new(days.map(|day| Some(Date { year, month, day: day? })), last + 1)
    }

    /// The seconds since midnight, and the token after them.
    pub fn time(&self, at: usize) -> Option<(u32, usize)> {
        let tokens = self.tokens;
        let is_inside = tokens.follows_digits(at) && (tokens.gap(at).is(':') || tokens.gap(at).is('.'));
        let hour = self.number(at, 1..=2).filter(|_| !is_inside)?;
        let (mark, after) = (tokens.text(at + 1), tokens.text(at + 2));
        // As in "14h30" and "14時30分", and in "14.30 Uhr".
        let marked = match (mark, after) {
            ("h" | "時" | "时", _) => self.number(at + 2, 2..=2),
            (_, "uhr") if tokens.gap(at + 1).is('.') => self.number(at + 1, 2..=2),
            _ => None,
        };
        if let Some(minutes) = marked.filter(|minutes| *minutes < 60) {
            return Some((hour * 3600 + minutes * 60, at + 3));
        }
        let part = |at| self.number(at, 2..=2).filter(|part| *part < 60 && tokens.gap(at).is(':'));
        let minutes = part(at + 1);
        let seconds = minutes.and(part(at + 2));
        let end = at + 1 + usize::from(minutes.is_some()) + usize::from(seconds.is_some());
        let (hour, end) = match (tokens.text(end), tokens.text(end + 1)) {
            ("am", _) if hour <= 12 => (hour % 12, end + 1),
            ("pm", _) if hour <= 12 => (hour % 12 + 12, end + 1),
            ("uhr", _) => (hour, end + 1),
            ("a", "m") if hour <= 12 => (hour % 12, end + 2),
            ("p", "m") if hour <= 12 => (hour % 12 + 12, end + 2),
            _ => (minutes.and(Some(hour))?, end),
        };
        Some((hour * 3600 + minutes.unwrap_or(0) * 60 + seconds.unwrap_or(0), end))
    }

    /// A time that follows a date, perhaps after words such as "at" or "a las".
    pub fn time_after(&self, date_end: usize) -> Option<(u32, usize)> {
        self.time((date_end..date_end + 3).find(|at| self.tokens.is(*at, Class::Digits))?)
    }
}
