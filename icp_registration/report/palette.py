"""From Okabe and Ito's palette, which stays distinct with any colour vision."""

BLUE = "#0072b2"
VERMILION = "#d55e00"
ORANGE = "#e69f00"
