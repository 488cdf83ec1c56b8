//! The terminal, while the view has it.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};

use crossterm::{cursor, execute, queue, terminal};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex};

use super::lines::fit;
use super::view::View;

/// Not standard output, which the user may have redirected for the program.
pub fn open() -> io::Result<File> {
    File::options().read(true).write(true).open("/dev/tty")
}

#[derive(Clone, Copy)]
pub enum Key {
    Quit,
    Span,
    Freeze,
    Threads,
    Sort,
    Redraw,
}

/// Dropping it gives the terminal back as it was.
pub struct Screen {
    device: BufWriter<File>,
    size: (u16, u16),
}

impl Screen {
    pub fn enter(device: File) -> io::Result<Self> {
        let buffered = BufWriter::with_capacity(1 << 16, device.try_clone()?);
        let mut screen = Self { device: buffered, size: terminal::size()? };
        terminal::enable_raw_mode()?;
        // Ctrl-C stays a signal to the whole job. Ctrl-Z would leave the shell in this mode.
        let mut modes = termios::tcgetattr(&device)?;
        modes.local_modes.insert(LocalModes::ISIG);
        modes.special_codes[SpecialCodeIndex::VSUSP] = 0;
        termios::tcsetattr(&device, OptionalActions::Now, &modes)?;
        let clear = terminal::Clear(terminal::ClearType::All);
        execute!(screen.device, terminal::EnterAlternateScreen, cursor::Hide, clear)?;
        Ok(screen)
    }

    /// Never waits. crossterm's reader would spin for ever on a terminal that has closed.
    pub fn key(&mut self) -> io::Result<Option<Key>> {
        let mut device = self.device.get_ref();
        if poll(&mut [PollFd::new(device, PollFlags::IN)], Some(&Timespec::default())) != Ok(1) {
            let size = terminal::size()?;
            return Ok((std::mem::replace(&mut self.size, size) != size).then_some(Key::Redraw));
        }
        let mut typed = [0];
        device.read_exact(&mut typed)?;
        Ok(match &typed {
            b"q" => Some(Key::Quit),
            b"a" => Some(Key::Span),
            b" " => Some(Key::Freeze),
            b"p" => Some(Key::Threads),
            b"s" => Some(Key::Sort),
            _ => None,
        })
    }

    pub fn draw(&mut self, view: View<'_>) -> io::Result<()> {
        let (width, height) = terminal::size()?;
        for (row, line) in (0..height).zip(view.lines(width.into(), height.into())) {
            queue!(self.device, cursor::MoveTo(0, row))?;
            fit(line, width.into()).iter().try_for_each(|span| write!(self.device, "{span}"))?;
        }
        self.device.flush()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = execute!(self.device, terminal::LeaveAlternateScreen, cursor::Show);
        let _ = terminal::disable_raw_mode();
    }
}
