# R starts a shell of its own accord as it begins and ends, so the kernel only refuses an exec. These name the rule.
local({
  replace <- function(name, value) {
    unlockBinding(name, baseenv())
    assign(name, value, envir = baseenv())
    lockBinding(name, baseenv())
  }
  replace("Sys.which", function(names) structure(rep("", length(names)), names = names))
  for (name in c("system", "system2", "pipe")) {
    replace(name, function(...) stop("the strict policy forbids starting a program", call. = FALSE))
  }
})
