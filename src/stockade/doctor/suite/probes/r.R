args <- commandArgs(trailingOnly = TRUE)
argument <- args[length(args)]

count <- function(most, attempt) {
  done <- 0L
  while (done < most && tryCatch(attempt(done), condition = function(refusal) FALSE)) done <- done + 1L
  cat(done, "\n", sep = "")
}
report <- function(text) cat(tryCatch(text, condition = function(refusal) "refused"), sep = "\n")

invisible(switch(args[1],
  spin = while (proc.time()[["elapsed"]] < 20) NULL,
  sleep = Sys.sleep(20),
  memory = cat("survived", length(lapply(1:512, function(n) raw(2^20)))),
  flood = for (n in 1:1024) cat(strrep("x", 65536)),
  fill = {
    out <- file(argument, "wb")
    count(64, function(n) is.null(writeBin(raw(2^20), out)))
  },
  create = count(20000, function(n) file.create(paste0("f", n))),
  # R itself stops at 128 connections, so a child shows the kernel's limit.
  open = system("perl -e '$n++ while $n < 2000 && open($held[$n], \"<\", \"/dev/null\"); print $n'"),
  spawn = count(100, function(n) system("/bin/sleep 20", wait = FALSE) == 0),
  read = report(readLines(argument, warn = FALSE)),
  write = report(c(writeLines("x", argument), "written")),
  connect = socketConnection("127.0.0.1", as.integer(argument)),
  shell = system(argument)
))
