//! Cutting a list or a watch into its objects as it arrives, so that only one is ever held as text.

pub(super) struct Splitter {
    /// How many brackets surround each object.
    level: usize,
    depth: usize,
    lexeme: Lexeme,
    object: Vec<u8>,
    /// All else, with `0` in place of each object.
    rest: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
enum Lexeme {
    Structure,
    String,
    Escape,
}

impl Splitter {
    /// For `{"items": [{…}, {…}]}`.
    pub fn list() -> Self {
        Self { level: 2, ..Self::stream() }
    }

    /// For `{…} {…}`.
    pub fn stream() -> Self {
        Self { level: 0, depth: 0, lexeme: Lexeme::Structure, object: Vec::new(), rest: Vec::new() }
    }

    /// The objects that end in this chunk.
    pub fn feed(&mut self, chunk: &[u8]) -> Vec<Vec<u8>> {
        let mut objects = Vec::new();
        for &byte in chunk {
            let was_inside = self.depth > self.level;
            match (self.lexeme, byte) {
                (Lexeme::Escape, _) | (Lexeme::Structure, b'"') => self.lexeme = Lexeme::String,
                (Lexeme::String, b'\\') => self.lexeme = Lexeme::Escape,
                (Lexeme::String, b'"') => self.lexeme = Lexeme::Structure,
                (Lexeme::Structure, b'{' | b'[') => self.depth += 1,
                (Lexeme::Structure, b'}' | b']') => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            match (was_inside, self.depth > self.level) {
                (_, true) => self.object.push(byte),
                (true, false) => {
                    self.object.push(byte);
                    objects.push(std::mem::take(&mut self.object));
                    self.rest.extend((self.level > 0).then_some(b'0'));
                }
                (false, false) => self.rest.extend((self.level > 0).then_some(byte)),
            }
        }
        objects
    }

    /// What surrounded a list's objects. It is valid JSON only if the list was whole.
    pub fn into_rest(self) -> Vec<u8> {
        self.rest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_objects_are_the_same_wherever_the_chunks_end() {
        let objects = [r#"{"a":"}]\"\\","b":[{}]}"#, r#"{"é":"{"}"#];
        let list = format!(r#"{{"metadata":{{"continue":"[{{"}},"items":[{}]}}"#, objects.join(","));
        for size in 1..=list.len() {
            let mut splitter = Splitter::list();
            let found: Vec<_> = list.as_bytes().chunks(size).flat_map(|chunk| splitter.feed(chunk)).collect();
            assert_eq!(found, objects.map(str::as_bytes));
            assert_eq!(splitter.into_rest(), br#"{"metadata":{"continue":"[{"},"items":[0,0]}"#);
        }
        assert_eq!(Splitter::stream().feed(objects.join("\n").as_bytes()), objects.map(str::as_bytes));
    }
}
