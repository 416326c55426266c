module program

go 1.26.8
