/* The baseline for start-up: a preloaded library that does nothing, and a program likewise. */
int main(void)
{
	return 0;
}
