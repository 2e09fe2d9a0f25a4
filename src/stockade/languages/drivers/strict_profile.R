# R starts a shell of its own accord as it begins and ends, so the kernel only refuses an exec. These name the rule.
local({
  replace <- function(name, value) {
    unlockBinding(name, baseenv())
    assign(name, value, envir = baseenv())
    lockBinding(name, baseenv())
  }
  replace("Sys.which", function(names) structure(rep("", length(names)), names = names))
  words <- "the strict policy forbids starting a program"
  # A package may probe, as detectCores() does, and gets an error. The program's own attempt cannot be caught.
  refuse <- function(...) {
    caller <- topenv(parent.frame())
    if (isNamespace(caller) && !isBaseNamespace(caller)) stop(words, call. = FALSE)
    cat("Error: ", words, "\n", sep = "", file = getConnection(2))
    quit(save = "no", status = 1, runLast = FALSE)
  }
  for (name in c("system", "system2", "pipe")) replace(name, refuse)
})
