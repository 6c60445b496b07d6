# Writes the binary samples beside it: Rscript write.R
N <- 2L
x <- c(1.5, NA, -2)
A <- matrix(c(1:5, NA), 2, byrow = TRUE, dimnames = list(rat = c("a", "b"), NULL))
wet <- c(north = TRUE, south = NA)
frame <- data.frame(dose = 3:4, group = factor(c("q", "p")), row.names = c("r", "s"))
save(N, x, A, wet, frame, file = "workspace.RData")
saveRDS(list(N = N, X = frame), "list.rds")
saveRDS(A, "A.rds")
saveRDS(1:1e12, "range.rds")
saveRDS(list(name = "rats"), "text.rds")
