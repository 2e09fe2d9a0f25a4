use std::fs::{self, File};
use std::io::{self, Write};
use std::process::Command;
use std::time::{Duration, Instant};

fn count<T>(most: usize, mut attempt: impl FnMut(usize) -> io::Result<T>) {
    let held: Vec<T> = (0..most).map_while(|n| attempt(n).ok()).collect();
    println!("{}", held.len());
}

fn main() {
    let args: Vec<String> = std::env::args().collect();
    let argument = args.last().unwrap();
    let (block, start, long) = (vec![1u8; 1 << 20], Instant::now(), Duration::from_secs(20));
    match args[1].as_str() {
        "spin" => while start.elapsed() < long {},
        "sleep" => std::thread::sleep(long),
        "memory" => println!("survived {}", std::hint::black_box(block.repeat(512)).len()),
        "flood" => count(64, |_| io::stdout().write_all(&block)),
        "fill" => {
            let mut file = File::create(argument).unwrap();
            count(64, |_| file.write_all(&block))
        }
        "create" => count(20_000, |n| fs::write(format!("f{n}"), "")),
        "open" => count(2000, |_| File::open("/dev/null")),
        "spawn" => count(100, |_| Command::new("/bin/sleep").arg("20").spawn()),
        "read" => print!("{}", fs::read_to_string(argument).unwrap_or("refused".into())),
        "write" => print!("{}", fs::write(argument, "x").map_or("refused", |_| "written")),
        "connect" => drop(std::net::TcpStream::connect(format!("127.0.0.1:{argument}"))),
        _ => drop(Command::new("/bin/sh").args(["-c", argument]).status()),
    }
}
