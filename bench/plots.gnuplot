set terminal svg size 900,340 background "white" font "sans,12"
set multiplot layout 1,2
set style data linespoints
set grid
set yrange [1:*]
set ylabel "time against native"

set title "Overhead of a stencil, by its dirty set"
set xlabel "interval, ms"
set logscale x
set xtics (10, 30, 100, 300)
set xrange [9:330]
plot for [size in "1 8 64"] "dirty-".size title size." MiB" linewidth 2

set title "The same with 1 MiB under faults, by interval"
set xlabel "faults a second"
unset logscale x
set xtics 10
set xrange [0:42]
set key left
plot for [interval in "20ms auto"] "faults-".interval title interval linewidth 2
