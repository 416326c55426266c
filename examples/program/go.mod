module program

go 1.27.5
