NAME          with spaces
ROWS
 N  my cost
 G  row 1
COLUMNS
    x 1       my cost             2.   row 1               1.
    x 2       my cost             3.   row 1               1.
RHS
              row 1               4.
BOUNDS
 UP BND 1     x 1                 1.
 FR BND 1     x 2
QUADOBJ
    x 1       x 1                 1.
ENDATA
