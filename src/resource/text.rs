//! Users' text, made safe to show.

/// An Event's note holds 1 kB.
const LONGEST_MESSAGE: usize = 900;

/// Makes text that may hold users' input fit for a status, an Event or a terminal: one line, of bounded length.
pub fn plain(text: &str) -> String {
    let mut line = text.replace(|character: char| character.is_control() || is_invisible(character), " ");
    if line.len() > LONGEST_MESSAGE {
        line.truncate(line.floor_char_boundary(LONGEST_MESSAGE));
        line.push('…');
    }
    line
}

/// The start and the end of a long message. A container runtime puts the cause last, behind layers that repeat each other.
pub fn abridged(text: &str) -> String {
    const START: usize = 70;
    const END: usize = 130;
    let (start, rest) = text.split_at(text.floor_char_boundary(START));
    match rest.len().checked_sub(END).filter(|dropped| *dropped > 20) {
        Some(dropped) => format!("{start}…{}", rest.split_at(rest.ceil_char_boundary(dropped)).1),
        None => text.into(),
    }
}

/// Whether a character breaks the line, turns the text around or hides in it, without being a control character.
pub fn is_invisible(character: char) -> bool {
    matches!(character, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e007f}')
}
