#include <ricci/ricci.h>
#include <stdio.h>

int main(void) { return puts(ricci_version()) < 0; }
