//! Keeps a text's comments beside what they are about, while the text is edited. Pure.

use toml_edit::visit_mut::{VisitMut, visit_table_mut};
use toml_edit::{DocumentMut, Table, Value};

/// Writes over a value, and leaves alone whatever part of a list is the same, with the comments in it.
pub fn assign(written: &mut Value, mut wanted: Value) {
    if is_same(written, &wanted) {
        return;
    }
    if let (Value::Array(old), Value::Array(new)) = (&mut *written, &wanted) {
        let first = old.iter().zip(new.iter()).take_while(|(one, other)| is_same(one, other)).count();
        let may_have_comments = old.to_string().trim().contains('\n');
        if may_have_comments || old.len() == new.len() {
            while old.len() > new.len() {
                old.remove(first);
            }
            let missing = new.len() - old.len();
            for (index, item) in new.iter().enumerate().skip(first).take(missing) {
                old.insert(index, item.clone());
            }
            old.iter_mut().zip(new.iter()).for_each(|(item, new_item)| assign(item, new_item.clone()));
            return;
        }
    }
    *wanted.decor_mut() = written.decor().clone();
    *written = wanted;
}

/// A table always counts as changed.
fn is_same(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other.iter()).all(|(one, other)| is_same(one, other))
        }
        (Value::Integer(one), Value::Integer(other)) => one.value() == other.value(),
        (Value::Float(one), Value::Float(other)) => one.value() == other.value(),
        (Value::String(one), Value::String(other)) => one.value() == other.value(),
        _ => false,
    }
}

/// A table that is added lands above the comments that end the table before it. This moves it below them.
pub fn keep_above_added_table(before: &str, after: String) -> String {
    let old: Vec<_> = before.split_inclusive('\n').collect();
    let new: Vec<_> = after.split_inclusive('\n').collect();
    let start = old.iter().zip(&new).take_while(|(one, other)| one == other).count();
    let (head, rest) = old.split_at(start);
    let Some(added) = new[start..].strip_suffix(rest) else { return after };
    if !added.iter().find(|line| !line.trim().is_empty()).is_some_and(|line| line.starts_with('[')) {
        return after;
    }
    let mut comments = rest.iter().take_while(|line| line.trim_start().starts_with('#')).count();
    // With no blank line before the next header, only a setting that is commented out belongs to the table above.
    if rest.get(comments).is_some_and(|line| !line.trim().is_empty()) {
        let follows_a_key = head.last().is_some_and(|line| !line.trim().is_empty());
        comments =
            rest[..comments].iter().rposition(|line| follows_a_key && line.contains('=')).map_or(0, |last| last + 1);
    }
    let mut text = [head, &rest[..comments]].concat().concat();
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    text.extend(added.iter().chain(&rest[comments..]).copied());
    text
}

/// Comments above a table's header often belong to what comes before it, so they move to what comes after.
pub fn keep_above_removed_table(removed: &Table, document: &mut DocumentMut) {
    /// Finds the position of the first table after `after`, or with `comments` set, hands them to that table.
    struct NextTable<'a> {
        after: Option<isize>,
        position: Option<isize>,
        comments: Option<&'a str>,
    }
    impl VisitMut for NextTable<'_> {
        fn visit_table_mut(&mut self, table: &mut Table) {
            if table.position() > self.after && self.position.is_none_or(|best| table.position() <= Some(best)) {
                self.position = table.position();
                if let Some(comments) = self.comments {
                    let own = prefix(table).to_owned();
                    table.decor_mut().set_prefix(format!("{comments}{own}"));
                }
            }
            visit_table_mut(self, table);
        }
    }

    let comments = prefix(removed);
    if !comments.contains('#') {
        return;
    }
    let mut next = NextTable { after: removed.position(), position: None, comments: None };
    next.visit_document_mut(document);
    if next.position.is_some() {
        NextTable { comments: Some(comments), ..next }.visit_document_mut(document);
    } else {
        let trailing = format!("{comments}{}", document.trailing().as_str().unwrap_or_default());
        document.set_trailing(trailing);
    }
}

fn prefix(table: &Table) -> &str {
    table.decor().prefix().and_then(|prefix| prefix.as_str()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assigned(written: &str, wanted: &str) -> String {
        let mut value: Value = written.parse().unwrap();
        assign(&mut value, wanted.parse().unwrap());
        value.to_string()
    }

    #[test]
    fn the_comments_between_points_stay() {
        let points = "[\n  [0.1, 0.1], # door\n  [0.9, 0.1], # post\n  [0.5, 0.9], # drain\n]";
        assert_eq!(assigned(points, "[[0.1, 0.1], [0.8, 0.1], [0.5, 0.9]]"), points.replace("0.9, 0.1", "0.8, 0.1"));
        let longer = assigned(points, "[[0.1, 0.1], [0.9, 0.1], [0.7, 0.5], [0.5, 0.9]]");
        assert_eq!(longer.matches('#').count(), 3, "{longer}");
        assert!(is_same(
            &longer.parse().unwrap(),
            &"[[0.1, 0.1], [0.9, 0.1], [0.7, 0.5], [0.5, 0.9]]".parse().unwrap()
        ));
        assert_eq!(assigned("['a', 'b']", "['b']"), "['b']");
    }

    #[test]
    fn an_added_table_goes_below_the_comments_that_end_the_one_before() {
        let added = "\n[[camera.line]]\nname = 'a'\n";
        for (own, rest) in [
            ("# min_fps = 2\n", ""),
            ("# slow at night\n", "\n# Models\n[model]\n"),
            ("# min_fps = 2\n", "# Models\n[model]\n"),
            ("", "# Models\n[model]\n"),
        ] {
            let before = format!("[[camera]]\n{own}{rest}");
            let after = keep_above_added_table(&before, format!("[[camera]]\n{added}{own}{rest}"));
            assert_eq!(after, format!("[[camera]]\n{own}{added}{rest}"));
        }
    }
}
