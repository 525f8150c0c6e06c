//! Writes a share for people. The page's `format.js` follows the same rule.

/// Halves round up, and only all or none is 100% or 0%.
pub fn percent(share: f64, whole: u32) -> String {
    if whole == 0 {
        return "-".into();
    }
    // In whole numbers, a half is exactly a half.
    let (part, whole) = ((share * f64::from(whole)).round() as u64, u64::from(whole));
    let rounded = (200 * part + whole) / (2 * whole);
    let is_between = part > 0 && part < whole;
    format!("{}%", if is_between { rounded.clamp(1, 99) } else { rounded })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_all_or_none_reaches_an_end() {
        let shares = [(5, 8), (199, 200), (1, 300), (0, 4), (4, 4), (0, 0)];
        let written =
            shares.map(|(part, whole)| percent(f64::from(part) / f64::from(whole), whole));
        assert_eq!(written, ["63%", "99%", "1%", "0%", "100%", "-"]);
    }
}
