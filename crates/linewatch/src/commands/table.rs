//! Rows of text in columns.

/// One long cell must not push the rest of every row off the screen.
const MAX_WIDTH: usize = 64;

/// How the columns after the first are aligned. The first is always names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Align {
    Left,
    Right,
}

/// A line for each row. No control character reaches the terminal.
pub fn lay_out(rows: &[impl AsRef<[String]>], align: Align) -> String {
    let width = |column: usize| {
        let longest = rows.iter().filter_map(|row| row.as_ref().get(column)).map(|cell| cell.chars().count()).max()?;
        Some(longest.min(MAX_WIDTH))
    };
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let mut table = String::new();
    for row in rows {
        let mut cells = Vec::new();
        for (cell, &width) in row.as_ref().iter().zip(&widths) {
            let text = cell.replace(char::is_control, " ");
            let is_left = align == Align::Left || cells.is_empty();
            cells.push(if is_left { format!("{text:<width$}") } else { format!("{text:>width$}") });
        }
        table += cells.join("  ").trim_end();
        table.push('\n');
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_by_characters_and_hold_only_text() {
        let rows = [["Tür", "7"], ["a\u{1b}b c", "120"]].map(|row| row.map(String::from));
        assert_eq!(lay_out(&rows, Align::Left), "Tür    7\na b c  120\n");
        assert_eq!(lay_out(&rows, Align::Right), "Tür      7\na b c  120\n");
    }
}
