//! The Arrow schema that pandas, Polars and R store in a Parquet file.
//!
//! Parquet has no type for a duration or a period, so only this tells them from integers. It is an
//! Arrow IPC message in base64: a FlatBuffer, laid out by Arrow's `Message.fbs` and `Schema.fbs`.

/// Slots of the tables `Message`, `Schema`, `Field` and `KeyValue`.
const MESSAGE_HEADER: usize = 2;
const SCHEMA_FIELDS: usize = 1;
const FIELD_NAME: usize = 0;
const FIELD_TYPE_TAG: usize = 2;
const FIELD_METADATA: usize = 6;
const METADATA_VALUE: usize = 1;
/// The tags of `Date`, `Time`, `Timestamp`, `Interval` and `Duration` in the union `Type`.
const TEMPORAL_TAGS: [u8; 5] = [8, 9, 10, 11, 18];
/// The name of pandas' extension type, which is a value in a field's metadata.
const PERIOD_EXTENSION: &[u8] = b"pandas.period";
/// What stands before a message's length, since Arrow 0.15.
const CONTINUATION: [u8; 4] = [0xff; 4];

/// The names of the columns that hold dates, times or durations, or `None` if it is malformed.
pub(super) fn temporal_columns(encoded: &str) -> Option<Vec<String>> {
    let bytes = decode_base64(encoded)?;
    let buffer = bytes.strip_prefix(&CONTINUATION).unwrap_or(&bytes).get(size_of::<u32>()..)?;
    let message = Cursor { buffer, at: 0 }.follow()?;
    let is_period = |pair: Cursor<'_>| {
        pair.child(METADATA_VALUE).and_then(Cursor::string) == Some(PERIOD_EXTENSION)
    };
    let mut names = Vec::new();
    for field in message.child(MESSAGE_HEADER)?.child(SCHEMA_FIELDS)?.tables() {
        let [tag] = field.slot(FIELD_TYPE_TAG)?.read()?;
        let mut metadata = field.child(FIELD_METADATA).into_iter().flat_map(Cursor::tables);
        if TEMPORAL_TAGS.contains(&tag) || metadata.any(is_period) {
            names.push(String::from_utf8_lossy(field.child(FIELD_NAME)?.string()?).into_owned());
        }
    }
    Some(names)
}

/// A position in a FlatBuffer.
#[derive(Clone, Copy)]
struct Cursor<'a> {
    buffer: &'a [u8],
    at: usize,
}

impl<'a> Cursor<'a> {
    fn read<const N: usize>(self) -> Option<[u8; N]> {
        self.buffer.get(self.at..)?.first_chunk().copied()
    }

    fn read_size(self) -> Option<usize> {
        u32::from_le_bytes(self.read()?).try_into().ok()
    }

    fn advance(self, bytes: usize) -> Option<Self> {
        Some(Self { at: self.at.checked_add(bytes)?, ..self })
    }

    /// Where the offset that is stored here leads.
    fn follow(self) -> Option<Self> {
        self.advance(self.read_size()?)
    }

    /// A slot of the table here, unless it is absent. Its offset is in the table's vtable, after
    /// the sizes of the two.
    fn slot(self, index: usize) -> Option<Self> {
        let back = i32::from_le_bytes(self.read()?).checked_neg()?;
        let vtable = Self { at: self.at.checked_add_signed(back as isize)?, ..self };
        let short = |at: usize| Some(usize::from(u16::from_le_bytes(vtable.advance(at)?.read()?)));
        let (size, entry) = (short(0)?, 2 * (2 + index));
        self.advance(short(entry).filter(|&offset| entry < size && offset > 0)?)
    }

    /// The table, vector or string that a slot refers to.
    fn child(self, index: usize) -> Option<Self> {
        self.slot(index)?.follow()
    }

    fn string(self) -> Option<&'a [u8]> {
        self.buffer.get(self.advance(size_of::<u32>())?.at..)?.get(..self.read_size()?)
    }

    /// The tables of the vector here, as far as the buffer holds it.
    fn tables(self) -> impl Iterator<Item = Self> {
        let places = 1..=self.read_size().unwrap_or(0);
        places.map_while(move |place| self.advance(size_of::<u32>() * place)?.follow())
    }
}

fn decode_base64(text: &str) -> Option<Vec<u8>> {
    const DIGITS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let mut bytes = Vec::new();
    for group in text.trim_end_matches('=').as_bytes().chunks(4) {
        let append =
            |bits: u32, &digit: &u8| Some(bits << 6 | memchr::memchr(digit, DIGITS)? as u32);
        let bits = group.iter().try_fold(0, append)? << (6 * (4 - group.len()));
        bytes.extend_from_slice(&bits.to_be_bytes()[1..group.len()]);
    }
    Some(bytes)
}
