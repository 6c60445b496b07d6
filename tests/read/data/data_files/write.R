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
big <- bit64::as.integer64(c(3, -2, NA, 2^40))
town <- c("Z\xfcrich", "Z\xe4rich", "Z\xfcrich")
Encoding(town) <- "latin1"
raw <- c("a\xfc", "a\xe4", "a\xe4")
spss <- structure(c(1, -99, 7), na_values = -99, na_range = c(5, 8), class = "haven_labelled_spss")
saveRDS(list(big = big, spss = spss), "classes.rds")
saveRDS(data.frame(town, raw, count = big[1:3]), "towns.rds")
saveRDS(bit::as.bit(c(TRUE, FALSE, TRUE)), "bits.rds")
