//! The words and signs beside a figure that say how much it is.

/// The power of ten that a word after a figure stands for.
pub fn magnitude(word: &str) -> Option<i32> {
    Some(match word {
        "k" | "thousand" | "tsd" | "tausend" | "mil" | "mille" | "mila" | "tys" | "тыс" | "千" => 3,
        "万" | "萬" => 4,
        "lakh" | "lakhs" => 5,
        "m" | "mn" | "mm" | "mio" | "mln" | "млн" | "miljoen" | "milioni" | "millones" => 6,
        "crore" | "crores" | "cr" => 7,
        "亿" | "億" => 8,
        "b" | "bn" | "billion" | "mrd" | "md" | "mld" | "млрд" | "miliardi" => 9,
        "tn" | "trillion" | "兆" => 12,
        _ if word.starts_with("million") || word.starts_with("milh") => 6,
        _ if word.starts_with("milliard") => 9,
        _ => return None,
    })
}

pub fn is_percent(word: &str, next: &str) -> bool {
    match word {
        "%" | "percent" | "prozent" | "procent" | "pct" => true,
        "per" | "pour" | "por" => matches!(next, "cent" | "cento" | "ciento"),
        _ => word.starts_with("процент"),
    }
}

pub fn is_cents(word: &str) -> bool {
    matches!(word, "¢" | "cent" | "cents" | "ct" | "pence")
}

/// The ISO codes that a sign stands for. `country` is the letters that touch it, as in `CA$`.
pub fn currency_codes(country: &str, sign: &str) -> &'static [&'static str] {
    match (country, sign) {
        ("" | "us", "$") => &["usd"],
        ("c" | "ca", "$") => &["cad"],
        ("a" | "au", "$") => &["aud"],
        ("nz", "$") => &["nzd"],
        ("hk", "$") => &["hkd"],
        ("mx", "$") => &["mxn"],
        ("r", "$") => &["brl"],
        (_, "€") => &["eur"],
        (_, "£") => &["gbp"],
        (_, "¥") => &["jpy", "cny"],
        (_, "₹") => &["inr"],
        (_, "₩") => &["krw"],
        (_, "₽") => &["rub"],
        (_, "₺") => &["try"],
        _ => &[],
    }
}
