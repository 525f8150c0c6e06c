//! Reads a JSON array as lines, one element at a time, so that it is never held whole.

/// Says whether a file is an array of objects. Returns `None` if its opening does not tell yet.
pub fn opens_array(opening: &[u8]) -> Option<bool> {
    let is_blank = |byte: &&u8| byte.is_ascii_whitespace() || "\u{feff}".as_bytes().contains(byte);
    let mut marks = opening.iter().filter(|byte| !is_blank(byte));
    // A line of a log may start with a bracket too.
    Some(*marks.next()? == b'[' && b"{]".contains(marks.next()?))
}

#[derive(Default)]
pub struct Elements {
    depth: usize,
    in_string: bool,
    is_escaped: bool,
}

impl Elements {
    /// Turns the array's own brackets and commas into line ends, and its line ends into spaces.
    pub fn put_on_lines(&mut self, bytes: &mut [u8]) {
        for byte in bytes {
            if self.in_string {
                self.in_string = self.is_escaped || *byte != b'"';
                self.is_escaped = !self.is_escaped && *byte == b'\\';
                continue;
            }
            let outer = self.depth;
            match *byte {
                b'"' => self.in_string = outer > 0,
                b'[' | b'{' => self.depth += 1,
                b']' | b'}' => self.depth = outer.saturating_sub(1),
                _ => {}
            }
            match (*byte, outer) {
                (b'[', 0) | (b',' | b']', 1) => *byte = b'\n',
                (b'\n' | b'\r', 1..) => *byte = b' ',
                _ => {}
            }
        }
    }
}
