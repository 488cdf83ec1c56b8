//! Columns of varints.

use crate::frame::Damage;

pub type Decoded<T> = Result<T, Damage>;

pub fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

pub fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

#[inline]
pub fn narrow<T: TryFrom<u64>>(value: impl Into<u64>) -> Decoded<T> {
    T::try_from(value.into()).map_err(|_| Damage::Malformed)
}

#[inline]
pub fn from_option(value: Option<impl Into<u64>>) -> u64 {
    value.map_or(0, |value| value.into() + 1)
}

#[inline]
pub fn to_option<T: TryFrom<u64>>(value: u64) -> Decoded<Option<T>> {
    value.checked_sub(1).map(narrow).transpose()
}

/// Writes to a column.
pub trait Put {
    fn put(&mut self, value: impl Into<u64>);

    fn put_bytes(&mut self, bytes: &[u8]);

    #[inline]
    fn put_option(&mut self, value: Option<impl Into<u64>>) {
        self.put(from_option(value));
    }

    #[inline]
    fn put_delta(&mut self, previous: &mut u64, value: impl Into<u64>) {
        let value = value.into();
        self.put(zigzag(value.wrapping_sub(*previous) as i64));
        *previous = value;
    }

    fn put_amount(&mut self, amount: f64) {
        let whole = amount as u64;
        if whole as f64 == amount && whole < 1 << 63 {
            self.put(whole << 1);
        } else {
            self.put(1u8);
            self.put(amount.to_bits());
        }
    }
}

impl Put for Vec<u8> {
    #[inline(always)]
    fn put(&mut self, value: impl Into<u64>) {
        let mut value = value.into();
        while value >= 0x80 {
            self.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.push(value as u8);
    }

    fn put_bytes(&mut self, bytes: &[u8]) {
        self.put(bytes.len() as u64);
        self.extend_from_slice(bytes);
    }
}

/// Reads from a column.
pub struct Column<'a> {
    rest: &'a [u8],
    previous: u64,
}

/// Opens the named columns of a stored message, each in a variable of its name.
macro_rules! columns {
    ($message:expr => $($column:ident),+) => {
        $(let mut $column = $crate::codec::column::Column::new(&$message.$column);)+
    };
}
pub(super) use columns;

impl<'a> Column<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, previous: 0 }
    }

    /// Calls `row`, which reads one value from this column, until the column is used up.
    #[inline]
    pub fn rows<T>(&mut self, mut row: impl FnMut(&mut Self) -> Decoded<T>) -> Decoded<Vec<T>> {
        /// The other columns may not have the rows that this one promises.
        const MOST_RESERVED: usize = 1 << 16;
        let promised = self.rest.iter().filter(|byte| **byte < 0x80).count();
        let mut rows = Vec::with_capacity(promised.min(MOST_RESERVED));
        while !self.rest.is_empty() {
            rows.push(row(self)?);
        }
        Ok(rows)
    }

    #[inline(always)]
    pub fn raw(&mut self) -> Decoded<u64> {
        match self.rest {
            [byte @ ..0x80, rest @ ..] => {
                self.rest = rest;
                Ok(u64::from(*byte))
            }
            [low, high @ ..0x80, rest @ ..] => {
                self.rest = rest;
                Ok(u64::from(*high) << 7 | u64::from(low & 0x7f))
            }
            _ => self.long(),
        }
    }

    #[inline(never)]
    fn long(&mut self) -> Decoded<u64> {
        prost::encoding::decode_varint(&mut self.rest).map_err(|_| Damage::Malformed)
    }

    #[inline]
    pub fn get<T: TryFrom<u64>>(&mut self) -> Decoded<T> {
        narrow(self.raw()?)
    }

    #[inline]
    pub fn option<T: TryFrom<u64>>(&mut self) -> Decoded<Option<T>> {
        to_option(self.raw()?)
    }

    #[inline]
    pub fn delta<T: TryFrom<u64>>(&mut self) -> Decoded<T> {
        self.previous = self.previous.wrapping_add_signed(unzigzag(self.raw()?));
        narrow(self.previous)
    }

    /// A flag, and what `value` reads if it is set.
    pub fn flagged<T>(
        &mut self,
        value: impl FnOnce(&mut Self) -> Decoded<T>,
    ) -> Decoded<Option<T>> {
        (self.raw()? != 0).then(|| value(self)).transpose()
    }

    pub fn amount(&mut self) -> Decoded<f64> {
        let value = self.raw()?;
        Ok(if value & 1 == 0 { (value >> 1) as f64 } else { f64::from_bits(self.raw()?) })
    }

    pub fn bytes(&mut self) -> Decoded<&'a [u8]> {
        let length: usize = self.get()?;
        self.rest.split_off(..length).ok_or(Damage::Malformed)
    }

    pub fn text(&mut self) -> Decoded<String> {
        str::from_utf8(self.bytes()?).map(str::to_owned).map_err(|_| Damage::Malformed)
    }
}
