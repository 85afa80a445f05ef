CREATE TABLE public.authority_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.collectors (
    url text NOT NULL,
    credential bytea NOT NULL,
    old_credential bytea
);
CREATE TABLE public.participants (
    id bigint NOT NULL,
    study integer NOT NULL,
    role text NOT NULL,
    label text,
    code bytea NOT NULL,
    credential bytea,
    revoked boolean DEFAULT false NOT NULL,
    level integer,
    rounds text DEFAULT '[]'::text NOT NULL,
    device text,
    minute bigint DEFAULT '0'::bigint NOT NULL,
    taken integer DEFAULT 0 NOT NULL
)
WITH (fillfactor='80');
CREATE TABLE public.studies (
    id integer NOT NULL,
    name text NOT NULL,
    plan bytea NOT NULL,
    collector_url text NOT NULL,
    slot_check bytea NOT NULL
);
CREATE SEQUENCE public.studies_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.studies_id_seq OWNED BY public.studies.id;
CREATE TABLE public.tickets (
    id bytea NOT NULL,
    key bytea NOT NULL,
    expires double precision NOT NULL,
    collector_url text NOT NULL,
    purpose text NOT NULL,
    study integer NOT NULL,
    participant bigint NOT NULL,
    round integer
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='0');
ALTER TABLE ONLY public.studies ALTER COLUMN id SET DEFAULT nextval('public.studies_id_seq'::regclass);
INSERT INTO public.authority_version VALUES
	('1');
INSERT INTO public.collectors VALUES
	('http://127.0.0.1:12206', '\x0c49d89230696ff3c031ca5a128a4e121e3589bf872c17fa04487ed0cc245d21', NULL);
INSERT INTO public.participants VALUES
	(239363931957758770, 1, 'device', 'cy', '\x1a291b22f824f210297d7948d861b81138216ac92f3275f7ddd99ca700be1846', NULL, false, NULL, '[]', NULL, 0, 0),
	(464750664741242808, 1, 'device', 'ann', '\x4a9f6bc87c9e2c0142440d0b3452174bb4d0ed9c777c78a470e503d83d810844', '\x66d34fba71f8f450f7e45598853e53bfc23bbd129027cbb131a2f4ffd7878cd0', false, 0, '[0,1]', 'test/1 linux', 30066480, 2),
	(1865927147193514937, 1, 'device', 'bo', '\x01917950a0a1e1b555392f6ec2cd271109ef401bd4ef391949d7630cf629568e', '\xf01b57226261ae3756b93936e1c4e6b849f9a5b0933fa3b91843bf4195b9d964', false, 1, '[0]', 'test/1 linux', 30066480, 1),
	(8614010001431705151, 1, 'analyst', NULL, '\x6db12cde702262fe6747948c85ca75546c97c9e43f3fba867b7c759ef2260561', '\x6920b95e9f8736c294d2541181f2a9b3bd2f174178a0301cd0b6ebc6e0128cea', false, NULL, '[]', NULL, 0, 0);
INSERT INTO public.studies VALUES
	(1, 'test', '\x7b2276657273696f6e223a312c227374756479223a7b226e616d65223a2274657374222c22657073696c6f6e223a322e302c226d656368616e69736d223a22737562736574222c226c6576656c73223a5b22312f32222c2231225d2c2263726f737374616273223a5b5d2c22726f756e6473223a7b226576657279223a22646179222c227374617274223a22323032372d30332d3031222c22656e64223a22323032372d30332d3033222c227065725f646576696365223a322c2267726163655f64617973223a31347d2c2261747472696275746573223a5b7b226e616d65223a226130222c22636f6c756d6e223a226130222c227265717569726564223a747275652c2263617465676f72696573223a5b302c312c322c335d7d2c7b226e616d65223a226131222c22636f6c756d6e223a226131222c227265717569726564223a747275652c2263617465676f72696573223a5b302c315d7d5d7d2c227175657374696f6e73223a5b7b226c6576656c223a302c2261747472696275746573223a5b305d2c2273697a65223a312c227368617265223a323637357d2c7b226c6576656c223a302c2261747472696275746573223a5b315d2c2273697a65223a312c227368617265223a313432317d2c7b226c6576656c223a312c2261747472696275746573223a5b305d2c2273697a65223a312c227368617265223a323436387d2c7b226c6576656c223a312c2261747472696275746573223a5b315d2c2273697a65223a312c227368617265223a313632387d5d7d', 'http://127.0.0.1:12206', '\x8a469e0cc7718f0da66699c8376d6790');
INSERT INTO public.tickets VALUES
	('\x36f490621710d678149616dffb6f2058', '\x11dc30f156dd526d1a7e512f09084125094bac2eb2177774f0df61c930b71cb9', 1803989100, 'http://127.0.0.1:12206', 'upload', 1, 464750664741242808, 0),
	('\x91f3db5a45380a764870d7056281c9a3', '\xcdf331f2cfcdbeb42ba7fac211e799040d306b2207e9c502d0c7fd362b650d77', 1803989100, 'http://127.0.0.1:12206', 'upload', 1, 464750664741242808, 1),
	('\x8782ea4fc94c82852f1832ed5ebbaf3d', '\xee1a0bd57da8a495d84f7eed50d2957643ff7c0e93300cd3049cd3eb80ca70c5', 1803989100, 'http://127.0.0.1:12206', 'upload', 1, 1865927147193514937, 0);
SELECT pg_catalog.setval('public.studies_id_seq', 1, true);
ALTER TABLE ONLY public.authority_version
    ADD CONSTRAINT authority_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.collectors
    ADD CONSTRAINT collectors_pkey PRIMARY KEY (url);
ALTER TABLE ONLY public.participants
    ADD CONSTRAINT participants_code_key UNIQUE (code);
ALTER TABLE ONLY public.participants
    ADD CONSTRAINT participants_credential_key UNIQUE (credential);
ALTER TABLE ONLY public.participants
    ADD CONSTRAINT participants_label_study_key UNIQUE (label, study);
ALTER TABLE ONLY public.participants
    ADD CONSTRAINT participants_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.studies
    ADD CONSTRAINT studies_name_key UNIQUE (name);
ALTER TABLE ONLY public.studies
    ADD CONSTRAINT studies_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tickets
    ADD CONSTRAINT tickets_pkey PRIMARY KEY (id);
CREATE INDEX ix_tickets_expires ON public.tickets USING btree (expires);
