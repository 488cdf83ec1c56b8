//! The terminal, while the view has it.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex, Termios};

use super::lines::fit;
use super::view::View;
use crate::reading::has_colour;

/// Switches to the alternate screen, hides the cursor and clears.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[2J";
const LEAVE: &str = "\x1b[?1049l\x1b[?25h";

/// Not standard output, which the user may have redirected for the program.
pub fn open() -> io::Result<File> {
    File::options().read(true).write(true).open("/dev/tty")
}

pub enum Event {
    Key(u8),
    Resized,
}

/// Dropping it gives the terminal back as it was.
pub struct Screen {
    device: BufWriter<File>,
    size: (u16, u16),
    modes_before: Termios,
}

fn dimensions(device: &File) -> io::Result<(u16, u16)> {
    Ok(termios::tcgetwinsize(device).map(|size| (size.ws_col, size.ws_row))?)
}

impl Screen {
    pub fn enter(device: File) -> io::Result<Self> {
        let (size, mut modes) = (dimensions(&device)?, termios::tcgetattr(&device)?);
        let device = BufWriter::with_capacity(1 << 16, device);
        let mut screen = Self { device, size, modes_before: modes.clone() };
        modes.make_raw();
        // Ctrl-C stays a signal to the whole job. Ctrl-Z would leave the shell in this mode.
        modes.local_modes.insert(LocalModes::ISIG);
        modes.special_codes[SpecialCodeIndex::VSUSP] = 0;
        termios::tcsetattr(screen.device.get_ref(), OptionalActions::Now, &modes)?;
        screen.send(ENTER)?;
        Ok(screen)
    }

    fn send(&mut self, commands: &str) -> io::Result<()> {
        self.device.write_all(commands.as_bytes())?;
        self.device.flush()
    }

    /// Never waits.
    pub fn event(&mut self) -> io::Result<Option<Event>> {
        let mut device = self.device.get_ref();
        if poll(&mut [PollFd::new(device, PollFlags::IN)], Some(&Timespec::default())) != Ok(1) {
            let size = dimensions(device)?;
            return Ok((std::mem::replace(&mut self.size, size) != size).then_some(Event::Resized));
        }
        let mut typed = [0];
        device.read_exact(&mut typed)?;
        Ok(Some(Event::Key(typed[0])))
    }

    pub fn draw(&mut self, view: View<'_>) -> io::Result<()> {
        let device = self.device.get_ref();
        let ((width, height), has_colour) = (dimensions(device)?, has_colour(device));
        for (row, line) in (1..=height).zip(view.lines(width.into(), height.into())) {
            write!(self.device, "\x1b[{row};1H")?;
            for (style, text) in fit(line, width.into()) {
                let style = if has_colour { style } else { style.fg_color(None) };
                write!(self.device, "{style}{text}{style:#}")?;
            }
        }
        self.device.flush()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = self.send(LEAVE);
        let _ = termios::tcsetattr(self.device.get_ref(), OptionalActions::Now, &self.modes_before);
    }
}
