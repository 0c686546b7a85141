//! What can be told of a check's PromQL without running it.

/// Whether a query compares only with `bool`. It then returns 0 in place of nothing, and 0 counts as holding.
pub(crate) fn cannot_fail(query: &str) -> bool {
    let code = code(query);
    let has_word = |words: &[&str]| {
        code.split(|c: char| !c.is_alphanumeric() && c != '_' && c != ':').any(|word| words.contains(&word))
    };
    let mut operands = code.split(['<', '>', '=']).skip(1).filter(|after| !after.is_empty()).peekable();
    let is_bool = |after: &str| {
        after
            .trim_start()
            .strip_prefix("bool")
            .is_some_and(|rest| !rest.starts_with(|c: char| c.is_alphabetic() || c == '_'))
    };
    operands.peek().is_some() && operands.all(is_bool) && !has_word(&["unless", "absent", "absent_over_time"])
}

/// The query in lower case, without its strings, label matchers and comments.
fn code(query: &str) -> String {
    let (mut code, mut in_matchers) = (String::new(), false);
    let mut characters = query.chars();
    while let Some(character) = characters.next() {
        match character {
            '"' | '\'' | '`' => {
                while let Some(inner) = characters.next().filter(|inner| *inner != character) {
                    if inner == '\\' && character != '`' {
                        characters.next();
                    }
                }
            }
            '#' => _ = characters.find(|inner| *inner == '\n'),
            '{' | '}' => in_matchers = character == '{',
            _ if in_matchers => {}
            _ => code.push(character.to_ascii_lowercase()),
        }
    }
    code
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_query_with_no_filter_but_bool_cannot_fail() {
        for (query, cannot_fail) in [
            ("errors < bool 5", true),
            (r#"sum(errors{job="a",code!="}<"}) >=BOOL 5 # not < 5"#, true),
            ("errors != bool(5)", true),
            ("errors < 5", false),
            ("errors < boolean_limit", false),
            ("(errors < bool 5) == 1", false),
            ("errors < bool 5 unless down", false),
            (r#"up{note="< bool"}"#, false),
            ("up", false),
        ] {
            assert_eq!(super::cannot_fail(query), cannot_fail, "{query}");
        }
    }
}
