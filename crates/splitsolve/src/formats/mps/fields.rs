//! Cutting a line of MPS into its fields.

use std::ops::{Deref, Range};

/// The columns of the fixed layout's six fields, from zero.
const FIXED_FIELDS: [Range<usize>; 6] = [1..3, 4..12, 14..22, 24..36, 39..47, 49..61];

/// What a comment starts with. So may a name.
pub(super) const COMMENT_MARKS: [char; 2] = ['$', '*'];

/// Whether a word is nothing but the start of a comment, as `*` or `$$$`.
pub(super) fn is_only_marks(word: &str) -> bool {
    word.trim_start_matches(COMMENT_MARKS).is_empty()
}

/// The fields of a line that are not blank. No record has six, so the sixth is the last kept.
#[derive(Default)]
pub(super) struct Fields<'a> {
    fields: [&'a str; 6],
    len: usize,
}

impl<'a> Fields<'a> {
    /// The fields between white space.
    pub(super) fn free(line: &'a str) -> Self {
        let mut fields = Self::default();
        line.split_ascii_whitespace().take(fields.fields.len()).for_each(|word| fields.push(word));
        fields
    }

    /// The fields in their fixed columns, where a name may hold spaces, or `None` if there is
    /// text between them. Past the last field, punched cards carried a sequence number.
    pub(super) fn fixed(line: &'a str) -> Option<Self> {
        let part = |range: Range<usize>| {
            line.get(range.start.min(line.len())..range.end.min(line.len())).map(str::trim_ascii)
        };
        let (mut fields, mut end) = (Self::default(), 0);
        for range in FIXED_FIELDS {
            part(end..range.start).filter(|gap| gap.is_empty())?;
            end = range.end;
            match part(range)? {
                "" => {}
                field => fields.push(field),
            }
        }
        (part(end..end + 1)?.is_empty() && fields.len > 0).then_some(fields)
    }

    fn push(&mut self, field: &'a str) {
        self.fields[self.len] = field;
        self.len += 1;
    }

    /// The fields before a trailing comment. That starts with `$` or `*`, at field `first` or
    /// later; but so may a name, which `is_name` recognises.
    pub(super) fn uncommented(&self, first: usize, is_name: impl Fn(&str) -> bool) -> &[&'a str] {
        let opens_comment =
            |at: &usize| self[*at].starts_with(COMMENT_MARKS) && !is_name(self[*at]);
        &self[..(first..self.len).find(opens_comment).unwrap_or(self.len)]
    }
}

impl<'a> Deref for Fields<'a> {
    type Target = [&'a str];

    fn deref(&self) -> &Self::Target {
        &self.fields[..self.len]
    }
}
